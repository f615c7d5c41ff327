"""What is particular to the CPU back end: threads, processes, memory and instruction sets."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_equal
from reference import assert_accurate, random_item

import ctcfast
from ctcfast import _cpu, _cpu_threads

measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""), reason="needs Linux's own allocator"
)


def on_threads(count, *args):
    """The loss and gradient, and how many threads worked on them."""
    return ctcfast.ctc_loss_and_grad(*args, num_threads=count), _cpu.last_call.threads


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


def test_a_small_call_takes_one_thread(two_threads):
    assert on_threads(2, *random_item(50, 30, 10))[1] == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("budget", [0, 5000, 60000])
def test_bits_do_not_depend_on_the_memory_budget(cpu, monkeypatch, budget, dtype):
    items = [random_item(1003, classes, labels, dtype=dtype) for classes, labels in [(20, 400), (90, 30), (500, 930)]]
    want = [cpu.ctc_loss_and_grad(*item) for item in items]
    monkeypatch.setattr(_cpu, "budget", budget)
    assert_equal([cpu.ctc_loss_and_grad(*item) for item in items], want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bits_do_not_depend_on_bypassing_the_cache(cpu, monkeypatch, dtype):
    x, target = random_item(40, 531, 9, dtype=dtype)
    want = cpu.ctc_loss_and_grad(x, target, 33)
    monkeypatch.setattr(_cpu, "LARGER_THAN_CACHE", 0)
    wider = np.full((40, 540), 7, dtype)
    assert_equal(cpu.ctc_loss_and_grad(x, target, 33, out=wider[:, 3:534]), want)
    assert (wider[:, :3] == 7).all() and (wider[:, 534:] == 7).all()


def test_an_item_whose_exponents_outgrow_a_float(cpu):
    x, target = random_item(300, 8, 100)
    x[:, 1:] -= 2e4
    assert_accurate(cpu.ctc_loss_and_grad(x, target), x, target)


def test_an_item_with_more_frames_than_a_float_counts():
    frames = 2**20 + 5
    loss, grad = ctcfast.ctc_loss_and_grad(np.zeros((frames, 2), np.float32), [1])
    paths, frame = frames * (frames + 1) / 2, np.arange(frames)
    assert loss == pytest.approx(frames * np.log(2) - np.log(paths), rel=1e-7)
    np.testing.assert_allclose(grad[:, 1], 0.5 - (frame + 1) * (frames - frame) / paths, atol=1e-7)


def test_the_floating_point_mode_is_left_as_it_was_on_every_thread(cpu, two_threads):
    for size in (1, 8):  # the second thread takes half of an item, and then whole ones
        x, target = random_item(1200, 30, 400)
        for _ in range(10):
            assert on_threads(2, [x] * size, [target] * size)[1] == 2

    keeps_denormals = []
    probe = ctypes.CFUNCTYPE(None)(lambda: keeps_denormals.append(sys.float_info.min / 4 > 0))
    ctypes.CDLL(_cpu.__file__).GOMP_parallel(probe, None, 2, 0)  # on the team that the calls used
    assert keeps_denormals == [True, True]


def test_a_forked_child_runs_after_its_parent_used_threads(two_threads, python):
    printed = python("""
        import os, signal, numpy as np, ctcfast
        from ctcfast._cpu import last_call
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
    assert _cpu_threads.cpu_quota(tmp_path) == quota


@measures_memory
def test_a_failed_allocation_is_a_memory_error(python):
    printed = python("""
        import resource, numpy as np, ctcfast
        x, y = np.zeros((3_000_000, 2), np.float32), np.ones(1_000_000, int)
        out = np.empty_like(x)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (60 << 20), -1))
        try:
            ctcfast.ctc_loss_and_grad(x, y, out=out, num_threads=1)
        except MemoryError as error:
            print(error)
        print(ctcfast.ctc_loss(x[:1], [1]))
    """)
    assert "workspace of item 0 (3000000 frames" in printed
    assert float(printed.split()[-1]) == pytest.approx(np.log(2))


def test_the_environment_picks_the_instruction_set(python):
    show = "import ctcfast; ctcfast.show_config()"
    assert "instruction set: baseline" in python(show, env=os.environ | {"CTCFAST_ISA": "baseline"})
    with pytest.raises(AssertionError, match="CTCFAST_ISA must be one that this CPU has"):
        python(show, env=os.environ | {"CTCFAST_ISA": "sse9"})


@pytest.mark.skipif(len(_cpu.instruction_sets()) < 2, reason="needs two instruction sets")
def test_each_instruction_set_runs_its_own_kernels():
    """They round differently, which nothing else would show if two names led to one build."""
    before, grads = _cpu.instruction_set(), set()
    for name in _cpu.instruction_sets():
        _cpu.use_instruction_set(name)
        grads.add(ctcfast.ctc_loss_and_grad(*random_item(200, 500, 60))[1].tobytes())
    _cpu.use_instruction_set(before)
    assert len(grads) == len(_cpu.instruction_sets())


def test_importing_loads_only_numpy(python):
    loaded = python("""
        import sys
        before = set(sys.modules)
        import ctcfast
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """)
    assert {name for name in loaded.split() if "cython" not in name and name[0] != "_"} == {"ctcfast", "numpy"}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("function", ["ctc_loss", "ctc_loss_and_grad", "forced_align"])
def test_ctrl_c_stops_a_call_that_would_take_many_minutes(python, request, function, threads):
    if threads == 2:
        request.getfixturevalue("two_threads")
    items = threads if function == "forced_align" else 1  # it has no halves to share
    printed = python(f"""
        import os, signal, threading, numpy as np, ctcfast
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(60)
        x, y = np.broadcast_to(np.zeros(3), (5_000_000, 3)), np.tile([1, 2], 1_000_000)
        threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            ctcfast.{function}([x] * {items}, [y] * {items}, num_threads={threads})
        except KeyboardInterrupt:
            print(ctcfast._cpu.last_call.threads)
            print(ctcfast.ctc_loss(x[:2_000_000], [], num_threads={threads}))  # long too, so it waits for the first
    """)
    assert list(map(float, printed.split())) == [threads, pytest.approx(2e6 * np.log(3))]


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
