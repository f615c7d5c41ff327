"""A rehearsal of the command for a machine with a GPU, so that a slip in it doesn't wait to be found there."""

import os
import platform
import subprocess
import sys

import check_gpu
import pytest


def test_stages_carry_on_after_any_failure(tmp_path, capsys):
    plan = {
        "hangs": ([sys.executable, "-c", "import time; time.sleep(600)"], 0),
        "missing": ([str(tmp_path / "nothing")], 0),
        "fails": ([sys.executable, "-c", "raise SystemExit(3)"], 50),
        "passes": ([sys.executable, "-c", "print('fine')"], 50),
    }
    assert not check_gpu.run_all(plan, os.environ, tmp_path, seconds=102)
    hangs, missing, fails, passes = capsys.readouterr().out.splitlines()[-4:]
    assert (hangs, fails, passes) == ("hangs: ran out of time", "fails: failed with status 3", "passes: ok")
    assert missing.startswith("missing: could not start")
    assert (tmp_path / "passes.log").read_text() == "fine\n"


@pytest.mark.parametrize("status", [0, 1])
def test_one_stage_decides_the_outcome(tmp_path, status):
    plan = {"only": ([sys.executable, "-c", f"raise SystemExit({status})"], 0)}
    assert check_gpu.run_all(plan, os.environ, tmp_path) == (status == 0)


def test_every_file_with_a_test_for_a_gpu_is_in_a_stage(pytestconfig):
    if pytestconfig.args_source != pytest.Config.ArgsSource.TESTPATHS:
        pytest.skip("needs every file collected, so give pytest no path")
    staged = f"{check_gpu.CUPY_TESTS} {check_gpu.TORCH_TESTS} {check_gpu.JAX_TESTS}".split()
    assert pytestconfig.files_for_a_gpu == {pytestconfig.rootpath / f"tests/{name}.py" for name in staged}


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(check_gpu, "find_spec", lambda name: name not in ("rapidfuzz", "Cython"))
    absent = [[line.split()[0] for line in check_gpu.missing(builds)] for builds in (False, True)]
    assert absent[0] == ["rapidfuzz", "nvidia-smi", "compute-sanitizer", "c++"]
    assert set(absent[1]) - set(absent[0]) == {"Cython", "cmake"}


@pytest.mark.slow
@pytest.mark.emulator
def test_every_stage_but_the_install_runs_without_a_gpu(tmp_path, capsys):
    plan = check_gpu.stages(str(tmp_path), rehearse=True)
    del plan["install"], plan["racecheck"]  # without its tool, the latter is the same as memcheck
    assert check_gpu.run_all(plan, os.environ | {"PYTHONPATH": str(check_gpu.ROOT / "tests")}, tmp_path)
    parts = (tmp_path / "benchmark.log").read_text().split("\n\n")
    whole_calls, heads, kernels = (part for part in parts if "| ---" in part)
    assert heads.count(" (-)") == 2 * 6
    assert " - " in kernels  # here the profiler records none
    assert whole_calls.count("(**") == 2 * 6
    summary = capsys.readouterr().out.split("\n\n")[-2].splitlines()
    assert summary[-1] == "3 of the 6 floors were measured"  # the others need cuDNN, the profiler or a GPU


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the stand-in needs x86-64 Linux")
def test_the_layers_over_cupy_and_xla_pass_on_the_stand_in():
    command = [sys.executable, "-m", "pytest", "-q", "--stand-in", "tests/gpu/test_streams.py"]
    command.append("tests/bridges/test_jax_on_gpu.py")
    done = subprocess.run(command, cwd=check_gpu.ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
