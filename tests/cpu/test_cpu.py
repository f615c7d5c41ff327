"""What is particular to the CPU back end: memory, precision and instruction sets."""

import os
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_equal
from reference import assert_accurate, random_item

import ctcfast
from ctcfast import _cpu

measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""), reason="needs Linux's own allocator"
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("budget", [0, 5000, 60000])
def test_bits_do_not_depend_on_the_memory_budget(cpu, monkeypatch, budget, dtype):
    items = [random_item(1003, classes, labels, dtype=dtype) for classes, labels in [(20, 400), (90, 30), (500, 930)]]
    want = [cpu.ctc_loss_and_grad(*item) for item in items]
    monkeypatch.setattr(_cpu, "budget", budget)
    assert_equal([cpu.ctc_loss_and_grad(*item) for item in items], want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("use_softmax", [True, False])
def test_bits_do_not_depend_on_bypassing_the_cache(cpu, monkeypatch, dtype, use_softmax):
    x, target = random_item(300, 531, 40, dtype=dtype)
    want = cpu.ctc_loss_and_grad(x, target, 280, use_softmax=use_softmax)
    monkeypatch.setattr(_cpu, "LARGER_THAN_CACHE", 0)
    wider = np.full((300, 541), 7, dtype)  # its rows start at every place in a cache line
    assert_equal(cpu.ctc_loss_and_grad(x, target, 280, use_softmax=use_softmax, out=wider[:, 3:534]), want)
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


@pytest.mark.parametrize(("platform", "remedy"), [("darwin", "brew install libomp"), ("linux", "has OpenMP")])
def test_the_configuration_says_how_to_get_threads(monkeypatch, capsys, platform, remedy):
    monkeypatch.setattr("ctcfast._config.sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(_cpu, "openmp_library", lambda: "")
    ctcfast.show_config()
    assert re.search(f"OpenMP: +none, so calls run on one thread.*{remedy}", capsys.readouterr().out)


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


@pytest.mark.in_each_environment
def test_importing_loads_only_numpy(python):
    loaded = python("""
        import sys
        before = set(sys.modules)
        import ctcfast
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """)
    assert {name for name in loaded.split() if "cython" not in name and name[0] != "_"} == {"ctcfast", "numpy"}
