"""The library's functions on a GPU, real or emulated, for tests that give and expect NumPy arrays."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pytest
from emulator import MODES, Emulator

import ctcfast
from ctcfast._arguments.arrays import device_of, to_host
from ctcfast.cuda import _launcher, _plan

GPUS = [pytest.param("emulator", marks=pytest.mark.emulator), pytest.param("gpu", marks=pytest.mark.gpu)]
HOST_RESULTS = "forced_align", "greedy_align", "greedy_decode", "score_candidates"


@functools.cache
def has_gpu():
    with contextlib.suppress(ImportError):
        import cupy

        return cupy.cuda.runtime.driverGetVersion() > 0 and cupy.cuda.is_available()
    return False


class Cupy:
    """`put`, as the emulator has it."""

    def __init__(self):
        self.buffers = []

    def put(self, array):
        import cupy

        if not array.size:
            return cupy.empty(array.shape, array.dtype)
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        buffer = next((buffer for known, buffer in self.buffers if known is owner), None)
        if buffer is None:
            buffer = cupy.array(owner.ravel("K").view(np.uint8))
            self.buffers.append((owner, buffer))
        return cupy.ndarray(
            array.shape, array.dtype, buffer.data + (array.ctypes.data - owner.ctypes.data), array.strides
        )


def send(device, value):
    """Arrays that a GPU can hold go there, alone or in sequences."""
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OU" and value.dtype.isnative:
        return device.put(value)
    if isinstance(value, list | tuple):
        return type(value)(send(device, element) for element in value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1:
        sent = np.empty(len(value), object)
        for index, element in enumerate(value):
            sent[index] = send(device, element)
        return sent
    return value


def call_on(device, name, *args, **options):
    sent_args, sent_options = send(device, args), {key: send(device, value) for key, value in options.items()}
    try:
        result = getattr(ctcfast, name)(*sent_args, **sent_options)
    finally:
        out = options.get("out")
        if isinstance(out, np.ndarray) and out.flags.writeable:
            out[...] = to_host(sent_options["out"])
    if out is not None:
        assert result[1] is sent_options["out"]
        return to_host(result[0])[()], out
    if device_of(sent_args[0]) is not None and name not in HOST_RESULTS:
        assert device_of(result) == device_of(sent_args[0])
    return _fetch(result)


def _fetch(value):
    if type(value) in (list, tuple):
        return type(value)(map(_fetch, value))
    return value if device_of(value) is None else to_host(value)[()]


def bits(value):
    if isinstance(value, ctcfast.Alignment):
        return bits([value.path, value.frame_scores, value.score, value.tokens])
    return list(map(bits, value)) if type(value) in (list, tuple) else np.asarray(value).tobytes()


class Library:
    """The functions of `ctcfast`, each by way of `call`."""

    def __getattr__(self, name):
        if name not in ctcfast.__all__:
            raise AttributeError(name)
        return functools.partial(self.call, name)


class OnGpu(Library):
    def call(self, name, *args, **options):
        return call_on(Cupy(), name, *args, **options)


@contextlib.contextmanager
def routed(allocates_apart=False, **routes):
    _plan.configure(**routes)
    try:
        with mock.patch.object(_launcher, "allocates_apart", allocates_apart):
            yield
    finally:
        _plan.configure()


class OnEmulator(Library):
    def __init__(self, **settings):
        self.settings = settings

    def call(self, name, *args, **options):
        out, found = options.get("out"), []
        overwritten = out.copy() if args and out is args[0] else None
        for mode in MODES:
            if overwritten is not None:
                out[...] = overwritten
            with routed(allocates_apart=mode is not MODES[-1], **mode.routes):
                result = call_on(Emulator(mode, **self.settings), name, *args, **options)
            found.append(bits(result))
            assert found[-1] == found[0], f"the bits differ in {mode}"
        return result
