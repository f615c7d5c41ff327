"""A rehearsal of the command for a machine with a GPU, so that a slip in it doesn't wait to be found there."""

import os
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


@pytest.mark.emulator
def test_every_stage_but_the_build_runs_without_a_gpu(tmp_path):
    plan = check_gpu.stages(str(tmp_path), rehearse=True)
    del plan["build"], plan["racecheck"]  # without its tool, the latter is the same as memcheck
    assert check_gpu.run_all(plan, os.environ | {"PYTHONPATH": str(check_gpu.ROOT / "tests")}, tmp_path)
    assert "CtcLossBackward" in (tmp_path / "benchmark.log").read_text()
