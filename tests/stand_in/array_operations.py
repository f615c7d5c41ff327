"""CuPy's own kernels, such as `argmax`, are beyond the emulator. NumPy does their work on the stand-in's memory."""

import ctypes

import numpy as np

METHODS = "all any argmax argmin astype copy fill __eq__ __imul__ __ifloordiv__"


def install(cupy):
    def on_host(value):
        if isinstance(value, list | tuple):
            return type(value)(map(on_host, value))
        assert not (isinstance(value, np.ndarray) and value.ndim), "CuPy takes no host array as an operand"
        if not isinstance(value, cupy.ndarray):
            return value
        assert value.device.id == cupy.cuda.Device().id, "the array is not on the current GPU"
        if not value.size:
            return np.empty(value.shape, value.dtype)
        memory = value.data.mem
        buffer = (ctypes.c_char * memory.size).from_address(memory.ptr)
        return np.ndarray(value.shape, value.dtype, buffer, value.data.ptr - memory.ptr, value.strides)

    def compute(function, *args, **options):
        cupy.cuda.get_current_stream().synchronize()
        operands = on_host(args)
        result = function(*operands, **{key: on_host(value) for key, value in options.items()})
        if "out" in options:
            return options["out"][0]
        if result is None or result is operands[0]:
            return None if result is None else args[0]
        return cupy.array(np.array(result, order="C"))

    def method(name):
        return lambda *args, **options: compute(getattr(np.ndarray, name), *args, **options)

    def get(array, *args, **options):
        with array.device:
            return plain_get(array if array.flags.c_contiguous else array.copy(), *args, **options)

    def reshape(array, *shape):
        return plain_reshape(array if array.flags.c_contiguous or array.ndim == 2 else array.copy(), *shape)

    plain_get, plain_reshape = cupy.ndarray.get, cupy.ndarray.reshape
    cupy.ndarray.get, cupy.ndarray.reshape = get, reshape
    for name in METHODS.split():
        setattr(cupy.ndarray, name, method(name))
    cupy.ndarray.__array_ufunc__ = lambda _, ufunc, how, *args, **options: compute(
        getattr(ufunc, how), *args, **options
    )
    cupy.ndarray.__array_function__ = lambda _, function, types, args, options: compute(function, *args, **options)
