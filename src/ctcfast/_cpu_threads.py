"""How many threads a call may use, and how a long call stays interruptible."""

import math
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from queue import SimpleQueue

_forked = threading.Event()
os.register_at_fork(after_in_child=_forked.set)


def allowed(requested: int | None, default: int, processors: int) -> int:
    """`default` and `processors` are OpenMP's."""
    if _forked.is_set():  # libgomp would wait for ever for the threads that the parent's team had
        return 1
    return int(min(requested, processors) if requested else min(default, processors, cpu_quota()))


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

    os.register_at_fork(after_in_child=_jobs.cache_clear)  # a child doesn't inherit the thread
    threading.Thread(target=serve, name="ctcfast", daemon=True).start()
    return jobs


def run_interruptibly(work: Callable[[], None], stop: Callable[[], None]) -> None:
    """Do `work` on another thread, so that this one is free to take signals.

    `stop` must make it end soon. `work` must own all the memory that it uses: a second signal abandons it.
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
            pass
    except BaseException:
        stop()
        running.acquire(timeout=0.5)  # with a limit, as the signal may have come before or after the job
        raise
