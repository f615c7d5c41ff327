"""JAX's CPU devices stand for the stand-in's two GPUs, so that the real XLA calls the handler for CUDA."""

import ctypes
from functools import cache

import cupy
import jax
from builds import compiled

from ctcfast.jax import _gpu, _gpu_handler

from . import HERE, driver


@cache
def _register():
    """Gives what has to stay alive."""
    flags = "-std=c++17", "-shared", "-fPIC", f"-I{HERE}", f"-I{jax.ffi.include_dir()}", driver()._name
    lender = ctypes.CDLL(str(compiled('#include "xla.cpp"', *flags)))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    handler = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(_gpu_handler.capsule(), None)
    ctypes.c_void_p.in_dll(lender, "handler").value = handler
    streams = []
    for index in range(2):
        with cupy.cuda.Device(index):
            streams.append(cupy.cuda.Stream(non_blocking=True))
    (ctypes.c_void_p * 2).in_dll(lender, "streams")[:] = [stream.ptr for stream in streams]
    jax.ffi.register_ffi_target(_gpu.TARGET, jax.ffi.pycapsule(lender.handle_with_a_stream), platform="cpu")
    return streams


def pretend(monkeypatch):
    devices = jax.devices("cpu")[:2]
    _register()
    monkeypatch.setattr(_gpu, "cuda_devices", lambda: devices)
    monkeypatch.setattr(_gpu, "is_ready", cache(_gpu.is_ready.__wrapped__))
    return devices


def take_the_route_for_cuda(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arrays, cuda, **others: cuda(*arrays))
