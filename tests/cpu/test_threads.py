"""The CPU back end's threads: how many run, forks, and interruptions."""

import contextlib
import ctypes
import os
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_equal
from reference import random_item

import ctcfast
from ctcfast import _cpu
from ctcfast._runtime import memory, threads as thread_rules

not_on_windows = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def on_threads(count, *args):
    """The loss and gradient, and how many threads worked on them."""
    return ctcfast.ctc_loss_and_grad(*args, num_threads=count), _cpu.last_call.threads


def with_help(x, target):
    """The result of a call in which a second thread took half of the item. A busy one may come too late for that."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        result = ctcfast.ctc_loss_and_grad(x, target, num_threads=2)
        if _cpu.last_call.helped:
            return result
    pytest.fail("the second thread never helped")


@pytest.mark.parametrize("classes", [30, 500])
def test_bits_do_not_depend_on_who_takes_which_half(cpu, two_threads, classes):
    item = random_item(1200, classes, 400)
    assert_equal(with_help(*item), cpu.ctc_loss_and_grad(*item, num_threads=1))
    assert not _cpu.last_call.helped


@pytest.mark.parametrize("classes", [30, 500])
@pytest.mark.parametrize("size", [1, 5])
def test_bits_do_not_depend_on_threads(cpu, two_threads, size, classes):
    items = [random_item(1200 - 90 * item, classes, 400, seed=item) for item in range(size)]
    batch, counts = list(zip(*items, strict=True)), [2, 3, 10**6, 1]
    want = cpu.ctc_loss_and_grad(*batch, num_threads=1)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda count: on_threads(count, *batch), counts))
    for count, (got, threads) in zip(counts, results, strict=True):
        assert min(count, 2) <= threads <= count
        assert_equal(got, want)


def test_calls_from_threads_that_come_and_go(two_threads):
    item = random_item(1200, 30, 400)
    want = ctcfast.ctc_loss_and_grad(*item, num_threads=1)
    for _ in range(40):
        with ThreadPoolExecutor(3) as pool:
            assert_equal(list(pool.map(lambda _: on_threads(2, *item), range(3))), [(want, 2)] * 3)


def test_a_team_may_be_smaller_than_was_asked_for(two_threads, python):
    code = """
        import numpy as np, ctcfast
        batch = np.zeros((300, 16, 100), np.float32), np.tile([1, 2], (16, 30))
        want = ctcfast.ctc_loss(*batch, num_threads=1)
        print((ctcfast.ctc_loss(*batch, num_threads=2) == want).all(), ctcfast._cpu.last_call.threads)
    """
    assert python(code, env=os.environ | {"OMP_THREAD_LIMIT": "1"}).split() == ["True", "1"]


def test_a_small_call_takes_one_thread(two_threads):
    assert on_threads(2, *random_item(50, 30, 10))[1] == 1


@not_on_windows
def test_the_floating_point_mode_is_left_as_it_was_on_every_thread(cpu, two_threads):
    x, target = random_item(1200, 30, 400)
    with_help(x, target)
    assert on_threads(2, [x] * 20, [target] * 20)[1] == 2

    keeps_denormals = []
    probe = ctypes.CFUNCTYPE(None)(lambda: keeps_denormals.append(sys.float_info.min / 4 > 0))
    ctypes.CDLL(_cpu.openmp_library()).GOMP_parallel(probe, None, 2, 0)  # on the team that the calls used
    assert keeps_denormals == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("order", ["ctcfast, torch", "torch, ctcfast"])
def test_pytorchs_threads_serve_in_either_order_of_imports(python, order):
    """A wheel has a runtime of its own, and some builds have none."""
    pytest.importorskip("torch")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two processors")
    printed = python(f"""
        import os, numpy as np, {order}
        torch.set_num_threads(2)
        torch.ones(2_000_000).exp()
        before = len(os.listdir("/proc/self/task"))
        logits = np.zeros((200, 8, 4), np.float32)
        ctcfast.ctc_loss(logits, np.tile([1, 2], (8, 40)), num_threads=2)
        ctcfast.Decoder(ctcfast.Vocabulary("_abc"), beam_width=2).decode(list(logits.repeat(9, 1)), num_threads=2)
        print(ctcfast._cpu.last_call.threads, len(os.listdir("/proc/self/task")) - before)
    """)
    assert printed.split() == ["2", "0"]


def test_the_first_libomp_that_loads_is_the_only_one(tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", ModuleType("a stub"))
    tried = []

    def load(path, mode):
        tried.append(Path(path).parents[1])
        if len(tried) < 3:
            raise OSError("no such file")

    monkeypatch.setattr(ctypes, "CDLL", load)
    thread_rules.load_libomp.__wrapped__()
    assert tried == [tmp_path / "torch", Path(sys.base_prefix), Path("/opt/homebrew/opt/libomp")]


@not_on_windows
def test_a_forked_child_runs_after_its_parent_used_threads(two_threads, python):
    printed = python("""
        import os, signal, numpy as np, ctcfast
        from ctcfast._cpu import last_call, use_pacing
        use_pacing(False)
        short = np.zeros((300, 16, 100), np.float32), np.tile([1, 2], (16, 30))
        long = np.zeros((20000, 3)), np.tile([1, 2], 8000)  # for the thread that serves long calls

        def report():
            for batch in (short, long):
                print(ctcfast.ctc_loss(*batch, reduction="sum", num_threads=2), last_call.threads, flush=True)

        report()
        if os.fork() == 0:
            signal.alarm(20)
            report()
        else:
            os.wait()
    """)
    losses, threads = printed.split()[::2], printed.split()[1::2]
    assert threads == ["2", "2", "1", "1"]
    assert losses[:2] == losses[2:]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a process was forked")
def test_a_child_may_first_import_it_after_its_parent_used_pytorch(two_threads, python):
    pytest.importorskip("torch")
    printed = python("""
        import os, signal, numpy as np, torch
        torch.set_num_threads(2)
        torch.ones(2_000_000).exp()
        if os.fork() == 0:
            signal.alarm(30)
            import ctcfast
            ctcfast._cpu.use_pacing(False)
            for items in (4, 200):
                ctcfast.ctc_loss(np.zeros((300, items, 100), np.float32), [[1]] * items, num_threads=2)
                print(ctcfast._cpu.last_call.threads, flush=True)
            os._exit(0)  # as multiprocessing does
        else:
            os.wait()
    """)
    assert printed.split() == ["1", "2"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to pin a thread")
def test_a_team_that_waits_for_a_starved_thread_is_given_up_and_later_tried_again(two_threads, python):
    printed = python("""
        import os, subprocess, sys, threading, numpy as np, ctcfast
        batch = np.zeros((150, 16, 28), np.float32), np.tile([1, 2], (16, 20))

        def calls_until(threads):
            for count in range(20_000):
                ctcfast.ctc_loss_and_grad(*batch, num_threads=2)
                if ctcfast._cpu.last_call.threads == threads:
                    return count

        print(calls_until(2))
        core = [max(os.sched_getaffinity(0))]
        rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
        try:
            os.sched_setaffinity(rival.pid, core)
            for thread in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
                os.sched_setaffinity(thread, core)
                os.setpriority(os.PRIO_PROCESS, thread, 19)
            print(calls_until(1) is not None, calls_until(2) is not None)
        finally:
            rival.kill()
    """)
    assert printed.split() == ["0", "True", "True"]


@pytest.mark.skipif(_cpu.openmp_library() == "built in", reason="threadpoolctl finds only shared libraries")
@pytest.mark.skipif(_cpu.allowed_threads(None) < 2, reason="needs a default of two threads or more")
@pytest.mark.parametrize("limit", [1, 2])
def test_threadpoolctl_sets_the_default(limit):
    with threadpoolctl.threadpool_limits(limit):
        assert on_threads(None, *random_item(1200, 30, 400))[1] == limit


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
        ({}, np.inf),
    ],
)
def test_container_quota(tmp_path, files, quota):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert thread_rules.cpu_quota(tmp_path) == quota


def test_the_quota_caps_the_default_but_not_a_request(two_threads, monkeypatch):
    monkeypatch.setattr(thread_rules, "cpu_quota", lambda: 1)
    with threadpoolctl.threadpool_limits(2):
        assert [on_threads(count, *random_item(1200, 30, 400))[1] for count in (None, 2)] == [1, 2]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("function", ["ctc_loss", "ctc_loss_and_grad", "forced_align"])
def test_ctrl_c_stops_a_call_that_would_take_many_minutes(python, request, function, threads):
    if threads == 2:
        request.getfixturevalue("two_threads")
    items = threads if function == "forced_align" else 1  # it has no halves to share
    printed = python(f"""
        import faulthandler, signal, threading, numpy as np, ctcfast
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.dump_traceback_later(60, exit=True)
        x, y = np.broadcast_to(np.zeros(3), (5_000_000, 3)), np.tile([1, 2], 1_000_000)
        threading.Timer(1.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            ctcfast.{function}([x] * {items}, [y] * {items}, num_threads={threads})
        except KeyboardInterrupt:
            print(ctcfast._cpu.last_call.threads)
            print(ctcfast.ctc_loss(x[:2_000_000], [], num_threads={threads}))  # long too, so it waits for the first
    """)
    assert list(map(float, printed.split())) == [threads, pytest.approx(2e6 * np.log(3))]


@pytest.mark.parametrize("call", ["edit_scores(x, y)", "PrefixScorer(x).next_scores([y])"])
def test_ctrl_c_stops_the_scoring_of_a_long_text(python, call):
    printed = python(f"""
        import faulthandler, signal, threading, numpy as np, ctcfast
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.dump_traceback_later(60, exit=True)
        x, y = np.zeros((500_000, 3)), np.tile([1, 2], 200_000)
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            ctcfast.{call}
        except KeyboardInterrupt:
            print(ctcfast.ctc_loss(np.zeros((2_000_000, 3)), []))  # long too, so it waits for the first
    """)
    assert float(printed) == pytest.approx(2e6 * np.log(3))


@pytest.mark.parametrize("function", [ctcfast.ctc_loss_and_grad, ctcfast.forced_align, ctcfast.log_softmax])
def test_an_abandoned_call_keeps_the_memory_that_it_works_on(monkeypatch, function):
    abandoned, arrays = [], []

    def abandon(work, stop):
        abandoned.append(work)
        raise KeyboardInterrupt

    def watched(empty, *args):
        arrays.append(weakref.ref(array := empty(*args)))
        return array

    monkeypatch.setattr(thread_rules, "run_interruptibly", abandon)
    for module in (np, memory):
        monkeypatch.setattr(module, "empty", partial(watched, module.empty))
    targets = [] if function is ctcfast.log_softmax else [[1]]
    with contextlib.suppress(KeyboardInterrupt):
        function(np.empty((2_000_000, 2), np.float32), *targets)
    assert len(arrays) >= 2 and all(array() is not None for array in arrays)
    abandoned.clear()
    assert all(array() is None for array in arrays)


@not_on_windows
def test_signals_at_any_moment_leave_the_library_usable(python):
    printed = python("""
        import signal, numpy as np, ctcfast
        x, y = np.random.default_rng(0).standard_normal((12000, 900), np.float32), np.tile([1, 2], 300)
        want, signals_left, places = ctcfast.ctc_loss(x, y), 0, []

        def interrupt(_, frame):
            global signals_left
            if signals_left:
                signals_left -= 1
                while frame and frame.f_code.co_name != "run_interruptibly":
                    frame = frame.f_back
                places.append("running" if frame else "elsewhere")
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        for delay in np.geomspace(2e-5, 2e-2, 60):
            try:
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay, 2e-4)
                    signals_left = 2
                    ctcfast.posteriors(x, np.tile(y, 15))
                finally:
                    signals_left = 0
            except KeyboardInterrupt:
                signals_left = 0
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(places.count("running"), ctcfast.ctc_loss(x, y) == want, np.isfinite(ctcfast.ctc_loss(x, np.tile(y, 15))))
    """)
    interruptions, *still_right = printed.split()
    assert int(interruptions) >= 10
    assert still_right == ["True", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on threads")
@pytest.mark.usefixtures("two_threads")
def test_a_system_that_has_no_thread_to_spare(python):
    """The limit doesn't bind the superuser, who therefore becomes nobody."""
    printed = python("""
        import os, resource, numpy as np, ctcfast
        x, targets = np.zeros((200, 8, 30), np.float32), np.ones((8, 20), int)
        want = ctcfast.ctc_loss(x, targets, num_threads=1)
        ctcfast._cpu.allowed_threads(2)
        resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
        if os.getuid() == 0:
            os.setuid(65534)
        print((ctcfast.ctc_loss(x, targets, num_threads=2) == want).all(), ctcfast._cpu.last_call.threads)
    """)
    assert printed == "True 1"
