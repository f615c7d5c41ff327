"""How many threads a call may use, and how a long call stays interruptible."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from queue import SimpleQueue

_HOMEBREW = ["/opt/homebrew/opt/libomp", "/usr/local/opt/libomp"]

_forked = threading.Event()


@cache
def load_libomp() -> None:
    """Load PyTorch's, conda's or Homebrew's OpenMP runtime, for a process that has none. Apple's compiler brings none.

    On macOS two copies of libomp crash a process. So we link with none, load one only when a call wants threads, and
    prefer the one that PyTorch will load if it is imported later.
    """
    torch = PathFinder.find_spec("torch")
    torch_folders = (torch and torch.submodule_search_locations) or []
    for prefix in [*torch_folders, sys.base_prefix, *_HOMEBREW]:
        with suppress(OSError):
            ctypes.CDLL(os.path.join(prefix, "lib", "libomp.dylib"), ctypes.RTLD_GLOBAL)
            return


def allowed(requested: int | None, default: int, processors: int) -> int:
    """`default` and `processors` are OpenMP's."""
    if _forked.is_set():  # libgomp would wait for ever for the threads that the parent's team had
        return 1
    return int(min(requested, processors) if requested else min(default, processors, cpu_quota()))


def may_hold_a_dead_team() -> bool:
    """Whether this thread may have led a team, such as PyTorch's, in a parent that forked before we were imported.

    Any other thread can lead one safely, since libgomp keeps a team for each.
    """
    return _is_a_fork() and threading.current_thread() is threading.main_thread()


@cache
def _is_a_fork() -> bool:
    """Whether this process has not called `exec` since it was forked. Only Linux tells."""
    if sys.platform != "linux":
        return False
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    except OSError:
        return False
    flags, forked_without_exec = int(after_name.split()[6]), 0x40
    return bool(flags & forked_without_exec)


@cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """The number of processors that the container may keep busy, under either version of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return math.inf


@cache
def _jobs() -> SimpleQueue[Callable[[], None]]:
    """One thread serves all long calls, so that its OpenMP team and workspaces are made once."""
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    threading.Thread(target=serve, name="ctcfast", daemon=True).start()
    return jobs


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forked.set)
    os.register_at_fork(after_in_child=_jobs.cache_clear)  # a child doesn't inherit the thread


def run_interruptibly(
    work: Callable[[], None], stop: Callable[[], None], meanwhile: Callable[[], object] | None = None
) -> None:
    """Do `work` on another thread, so that this one is free to take signals.

    `stop` must make it end soon. `work` must own all the memory that it uses: a second signal abandons it.
    `meanwhile` is called now and then while this thread waits.
    """
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return work()
    try:
        jobs = _jobs()
    except RuntimeError:  # no thread can be started
        return work()
    running = threading.Lock()
    running.acquire()

    def job() -> None:
        try:
            work()
        finally:
            running.release()

    try:
        jobs.put(job)
        # The signal may be delivered to another thread, which wouldn't end a wait with no timeout.
        while not running.acquire(timeout=0.05):
            if meanwhile:
                meanwhile()
    except BaseException:
        stop()
        running.acquire(timeout=0.5)  # with a limit, as the signal may have come before or after the job
        raise
