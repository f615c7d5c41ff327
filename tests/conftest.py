import os
import subprocess
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path

import hypothesis
import pytest
import stand_in
from backends import GPUS, OnEmulator, OnGpu, has_gpu
from packaging.version import Version

import ctcfast
from ctcfast import _cpu

os.environ["MPLBACKEND"] = "agg"  # plots need no screen

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

# The tests in these folders can't be imported without PyTorch or JAX, or run a program that needs one.
NEED_A_FRAMEWORK = [Path(__file__).with_name(folder) for folder in ("api", "bridges", "command", "tools")]


def pytest_addoption(parser):
    parser.addoption("--light", action="store_true", help="leave out the tests that need a framework or a compiler")
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU's tests without one, and not skip them")
    parser.addoption("--stand-in", action="store_true", help="run CuPy on a stand-in for the driver, with no GPU")
    parser.addoption("--every-architecture", action="store_true", help="compile each dtype for each GPU architecture")
    parser.addoption("--list-passed", type=Path, help="add each test that passes to this file, for --leave-out")
    parser.addoption("--leave-out", type=Path, help="leave out the tests that passed in another environment")


def pytest_configure(config):
    if config.getoption("stand_in"):
        stand_in.install()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("light") and collection_path in NEED_A_FRAMEWORK:
        return True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("cuda_tensors") or item.get_closest_marker("stand_in"):
            item.add_marker("gpu")
        if "two_threads" in item.fixturenames:  # they are PyTorch's threads where that is installed
            item.add_marker("in_each_environment")
    config.files_for_a_gpu = {item.path for item in items if item.get_closest_marker("gpu")}

    if listing := config.getoption("leave_out"):
        passed = set(listing.read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report, listing = (yield), item.config.getoption("list_passed")
    if listing and report.when == "call" and report.passed and not item.get_closest_marker("in_each_environment"):
        with listing.open("a", encoding="utf-8") as file:
            file.write(f"{item.nodeid}\n")
    return report


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        package, oldest = marker.args
        if Version(version(package)) < Version(oldest):
            pytest.skip(f"needs {package} {oldest}")
    if item.get_closest_marker("emulator") and item.config.getoption("light"):
        pytest.skip("the emulator needs g++")
    if item.get_closest_marker("stand_in") and not item.config.getoption("stand_in"):
        pytest.skip("needs --stand-in")
    if item.get_closest_marker("cuda_tensors") and item.config.getoption("stand_in"):
        pytest.skip("PyTorch's own CUDA code can't run on the stand-in")
    if item.get_closest_marker("gpu") and not item.config.getoption("require_gpu") and not has_gpu():
        pytest.skip("needs a GPU")


_cpu.use_pacing(False)  # or a busy machine would decide how many threads a test gets

CPUS = _cpu.instruction_sets()


def library_on(backend):
    if backend in CPUS:
        before = _cpu.instruction_set()
        _cpu.use_instruction_set(backend)
        yield ctcfast
        _cpu.use_instruction_set(before)
    else:
        yield OnGpu() if backend == "gpu" else OnEmulator()


@pytest.fixture(params=CPUS)
def cpu(request):
    """The library on each instruction set that this processor has."""
    yield from library_on(request.param)


@pytest.fixture(params=GPUS)
def cuda(request):
    """The library on the emulator and on a GPU, taking and giving NumPy arrays."""
    yield from library_on(request.param)


@pytest.fixture(params=CPUS + GPUS)
def ctc(request):
    """The library on all of those."""
    yield from library_on(request.param)


@pytest.fixture(scope="session")
def two_threads():
    """For a test that would show nothing on one thread.

    It asks a new process, since this one may have only the OpenMP runtime of some library that a test has imported.
    """
    code = "import ctcfast; print(ctcfast._cpu.allowed_threads(2))"
    if int(subprocess.check_output([sys.executable, "-c", code])) < 2:
        pytest.skip("needs OpenMP and two processors")


@pytest.fixture
def python():
    """Runs code in a new interpreter, and gives what it printed."""

    def run(code, **options):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
