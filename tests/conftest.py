import os
import sys
from contextlib import ExitStack
from pathlib import Path

# The tests start more threads than there may be cores, and spinning ones would starve the rest.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import backends
import numpy as np
import pytest
import torch

FULL_TRIALS = 10
# What each call is repeated under. A grain of 1 splits even the smallest input among threads.
OTHER_SETTINGS = {
    "cpu": [{"threads": 2, "grain": 1, "portable": 1}, {"threads": 7, "grain": 1}],
    "cuda-on-host": [{"threads": 1}],
    "cuda": [{"threads": 1}],
}


def pytest_addoption(parser):
    parser.addoption("--trials", type=int, default=FULL_TRIALS, help="seeds for each property test")
    parser.addoption(
        "--backends",
        help="run only the tests of these back ends, such as cuda, and fail those that skip",
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("backends")
        present = ["cpu", "cuda-on-host", *(["cuda"] if torch.cuda.is_available() else [])]
        names = chosen.split(",") if chosen else present
        if metafunc.definition.get_closest_marker("gpu"):
            names = [name for name in names if name == "cuda"]
        metafunc.parametrize("backend", names, indirect=True)
    if "rng" in metafunc.fixturenames:
        metafunc.parametrize("rng", range(metafunc.config.getoption("trials")), indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("trials") < FULL_TRIALS:
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    if chosen := config.getoption("backends"):
        has_data = "NAGSAMPLE_TEST_DATA" in os.environ
        items[:] = [
            item
            for item in items
            if "backend" in item.fixturenames
            and item.callspec.params["backend"] in chosen.split(",")
            and (has_data or "real" not in item.fixturenames)
        ]


def _leave_a_broken_context(item, report):
    """After a fault of the device, every later test in this process would fail too."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        item.session.shouldfail = "a CUDA fault has broken this process; pytest-xdist would go on"
        if "PYTEST_XDIST_WORKER" in os.environ:
            # pytest-xdist reports the test as crashed, and starts a new worker.
            with item.config.pluginmanager.getplugin(
                "capturemanager"
            ).global_and_fixture_disabled():
                print(f"\n{item.nodeid}\n{report.longreprtext}", file=sys.stderr, flush=True)
            os._exit(1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and torch.cuda.is_initialized():
        _leave_a_broken_context(item, report)
    if report.skipped and item.config.getoption("backends"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _same_start():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    # Code that torch.compile loads in torch 2.4 turns this on.
    torch.set_flush_denormal(False)


@pytest.fixture
def backend(request):
    """Runs the test on each back end, with new tensors on its device."""
    with ExitStack() as stack:
        if request.param == "cuda":
            stack.enter_context(torch.device("cuda"))
        if request.param == "cpu":
            stack.enter_context(backends.hooked(cpu_backend=backends.c_kernels()))
        if request.param == "cuda-on-host":
            stack.enter_context(backends.on_host())
        if not request.node.get_closest_marker("unchecked"):
            stack.enter_context(backends.CrossCheck(OTHER_SETTINGS[request.param]))
        yield request.param


@pytest.fixture
def rng(request):
    """Makes the test a seeded property test."""
    return np.random.default_rng(request.param)


@pytest.fixture
def trials(request):
    """For a test that repeats by itself."""
    return request.config.getoption("trials")


@pytest.fixture
def real():
    """The folder of real files."""
    folder = os.environ.get("NAGSAMPLE_TEST_DATA")
    if not folder:
        pytest.skip("NAGSAMPLE_TEST_DATA does not name the folder of real files")
    return Path(folder)
