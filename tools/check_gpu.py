"""Build, test, sanitise and benchmark the GPU back end, offline and within 8 minutes. A failed stage stops no other."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = "streams cuda values edge_cases forms errors properties alignment text device_arrays torch"
TOTAL_SECONDS = 470


def stages(site, rehearse):
    """Each one's command, and the seconds that are held back for it while the earlier ones run."""
    python = [sys.executable]
    pytest = [*python, "-m", "pytest", "-q", "--tb=short", "--maxfail=10", "--continue-on-collection-errors"]
    selection = ["-m", "emulator", "-k", "waits"] if rehearse else ["-m", "gpu", "--require-gpu"]
    flags = ["--rehearse"] * rehearse

    def sanitizer(tool):
        prefix = [] if rehearse else ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        return [*prefix, *python, "tools/small_cases.py", *flags]

    return {
        "build": ([*python, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--target", site, "."], 90),
        "config": ([*python, "-c", "import ctcfast; print(ctcfast.__file__); ctcfast.show_config()"], 10),
        "tests": ([*pytest, *selection, *(f"tests/test_{name}.py" for name in TESTS.split())], 120),
        "benchmark": ([*python, "benchmarks/gpu.py", *flags], 80),
        "memcheck": (sanitizer("memcheck"), 40),
        "racecheck": (sanitizer("racecheck"), 50),
    }


def run(command, limit, environment, log):
    try:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=subprocess.STDOUT, start_new_session=True
        )
    except OSError as error:
        return f"could not start: {error}"
    try:
        return "ok" if process.wait(limit) == 0 else f"failed with status {process.returncode}"
    except subprocess.TimeoutExpired:
        return "ran out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run_all(plan, environment, logs, seconds=TOTAL_SECONDS):
    deadline, outcomes = time.monotonic() + seconds, {}
    for name, (command, _) in plan.items():
        start = time.monotonic()
        held_back = sum(reserve for later, (_, reserve) in plan.items() if later not in (*outcomes, name))
        with (logs / f"{name}.log").open("w") as log:
            outcomes[name] = run(command, deadline - start - held_back, environment, log)
        print(f"== {name}: {outcomes[name]} ({time.monotonic() - start:.0f} s)")
        print(*(logs / f"{name}.log").read_text().splitlines()[-3 if name == "build" else -50 :], sep="\n", flush=True)
    print("\n" + "\n".join(f"{name}: {outcome}" for name, outcome in outcomes.items()))
    return set(outcomes.values()) == {"ok"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=ROOT / "build/gpu", help="a folder for each stage's whole output")
    parser.add_argument("--rehearse", action="store_true", help="go through the stages on the emulator and the CPU")
    args = parser.parse_args()
    args.logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as site:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([site, str(ROOT / "tests")]), "PYTHONUNBUFFERED": "1"}
        sys.exit(not run_all(stages(site, args.rehearse), environment, args.logs))


if __name__ == "__main__":
    main()
