"""Real CuPy and NVRTC without a GPU: a stand-in for the driver hands each launch to the emulator.

It is for x86-64 Linux. `install` has to be called before CuPy is used, and lasts as long as the process.
"""

import contextlib
import ctypes
import functools
import mmap
import struct
import subprocess
from pathlib import Path

import emulator
from builds import compiled

from . import array_operations

HERE = Path(__file__).parent


class Counts(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("launches", "uploads", "downloads", "waits", "allocations")]


class Function(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("launch", "call", "kernel", "argument_size")]


@functools.cache
def driver():
    """Once it is loaded, it is what CuPy finds under the real driver's name."""
    flags = "-std=c++17 -O1 -shared -fPIC -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic"
    return ctypes.CDLL(str(compiled('#include "driver.cpp"', *flags.split(), f"-I{HERE}")))


def is_installed():
    return bool(install.cache_info().currsize)


@functools.cache
def install():
    driver()
    import cupy
    from cupy_backends.cuda.api import runtime

    _replace_runtime(runtime.__file__)
    _follow_compilation(cupy.cuda.compiler)
    array_operations.install(cupy)


@contextlib.contextmanager
def counting():
    """Gives a dict, which afterwards holds the counts that aren't 0."""
    counts, found = Counts.in_dll(driver(), "counts"), {}
    before = Counts.from_buffer_copy(counts)
    yield found
    for name, _ in Counts._fields_:
        if difference := getattr(counts, name) - getattr(before, name):
            found[name] = difference


def skip_kernels():
    ctypes.c_int.in_dll(driver(), "skips_work").value = 1


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def _replace_runtime(path):
    """CuPy links NVIDIA's runtime statically. In this process's copy, each function jumps to the stand-in's, if any."""
    listing = subprocess.run(["nm", "--defined-only", path], capture_output=True, text=True, check=True).stdout
    offsets = {name: int(offset, 16) for offset, _, name in map(str.split, listing.splitlines())}
    base = _address(ctypes.CDLL(path).PyInit_runtime) - offsets["PyInit_runtime"]
    for name, offset in offsets.items():
        if name.startswith("cuda") and hasattr(driver(), name):
            jump = b"\xff\x25\0\0\0\0" + struct.pack("Q", _address(driver()[name]))  # to the address that follows
            page = ctypes.c_void_p((base + offset) & -mmap.PAGESIZE)
            any_use = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
            assert ctypes.CDLL(None).mprotect(page, 2 * mmap.PAGESIZE, any_use) == 0
            ctypes.memmove(base + offset, jump, len(jump))


_sources = {}  # by the handle of a module


def _follow_compilation(compiler):
    """The driver is given NVRTC's binary, and the emulator needs the source that it came from."""
    compile_and_load = compiler._compile_module_with_cache

    def noting_the_source(source, *args, **options):
        module = compile_and_load(source, *args, **options)
        _sources[module.ptr] = source
        return module

    compiler._compile_module_with_cache = noting_the_source
    ctypes.c_void_p.in_dll(driver(), "find_function").value = _address(_find_function)


@ctypes.CFUNCTYPE(None, ctypes.POINTER(Function), ctypes.c_void_p, ctypes.c_char_p)
def _find_function(found, module, name):
    library = emulator.build(_sources[module])
    addresses = map(_address, (library.launch, library.call_kernel, library[name.decode()]))
    found[0] = Function(*addresses, library.argument_size())
