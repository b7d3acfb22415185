"""Options and fixtures for the runtime's tests, which the generated trigger tests use too."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run only the CUDA tests, on a real GPU")
    parser.addoption("--real-sizes", action="store_true", help="test kernels at an 8B shape")
    parser.addoption("--hub", action="store_true", help="run tests that download real models")
    parser.addoption("--whole-sweep", action="store_true", help="try every call, layout and GPU")
    parser.addoption("--record-errors", metavar="DIR", help="note the functions that errors leave")


def pytest_configure(config):
    config.addinivalue_line("markers", "hub: downloads a real model, so needs --hub")
    config.addinivalue_line("markers", "sweep: one of many alike, so needs --whole-sweep")
    # A background job inherits Ctrl-C as ignored, and would pass that on to the tests of it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("FAULTBOOK_CACHE_DIR", str(Path(__file__).parent / "build/test-cache"))
    if not config.getoption("--hub"):
        os.environ["HF_HUB_OFFLINE"] = "1"
    if folder := config.getoption("--record-errors"):
        from faultbook_errors import FaultbookError
        from support.observed import record

        record(FaultbookError, "faultbook_llm", Path(folder), Path(__file__).parent / "tests")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A run on a GPU may be stopped before its summary, so each failure is shown at once."""
    report = yield
    if report.failed and item.config.getoption("--gpu"):
        print(f"\n{item.nodeid}\n{report.longreprtext}", file=sys.__stderr__, flush=True)
    return report


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if item.get_closest_marker("hub") and not config.getoption("--hub"):
            return False
        if item.get_closest_marker("sweep") and not config.getoption("--whole-sweep"):
            return False
        if not config.getoption("--gpu"):
            return True
        # One process cannot hold both the real driver and the simulator's.
        return (
            "cuda" in item.name + " ".join(item.fixturenames)
            and "simulator" not in item.fixturenames
        )

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture
def closing():
    """Closes what it is given when the test ends, in reverse order."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def simulator(closing):
    """Call it to put a simulated GPU in place, with the options of `simulated_gpu`."""
    from support.devices import fresh_simulator

    return lambda **options: closing(fresh_simulator(**options))


@pytest.fixture
def cpu(closing):
    from faultbook_llm import open_device

    return closing(open_device("cpu"))


@pytest.fixture
def checks():
    """Of the simulator behind `cuda`. The kernels' own tests have them all."""
    from support.devices import WHOLE_MODEL_CHECKS

    return WHOLE_MODEL_CHECKS


@pytest.fixture(scope="session")
def primary_context():
    """Keeps a real GPU's context alive between tests, since making one takes most of a second."""
    from faultbook_llm import open_device

    with open_device("cuda"):
        yield


@pytest.fixture
def cuda(request, closing, checks):
    """The first GPU with --gpu. Otherwise the simulator, with threads shuffled."""
    from faultbook_llm import open_device
    from support.devices import fresh_simulator

    if request.config.getoption("--gpu"):
        request.getfixturevalue("primary_context")
    else:
        closing(fresh_simulator(seed=1, checks=checks))
    return closing(open_device("cuda"))


@pytest.fixture
def plain_cuda(cuda):
    """The kernels that sm_75 gets, which use no tensor cores."""
    cuda.capability = 75
    return cuda


@pytest.fixture
def portable(monkeypatch, closing):
    """The CPU without AVX2, and with a thread count that divides little."""
    from faultbook_llm import open_device

    monkeypatch.setenv("FAULTBOOK_CPU_ISA", "portable")
    return closing(open_device("cpu", threads=3))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", "portable", "cuda"])
def library(request):
    from faultbook_llm.ops.library import Library

    return Library(request.getfixturevalue(request.param))


@pytest.fixture
def checkpoint(tmp_path):
    """Call it with a fixture's name to get a copy that the test may damage."""
    from support.checkpoints import Checkpoint

    return lambda name="llama", **config: Checkpoint.copy(
        name, tmp_path / Path(name).name
    ).configure(**config)


@pytest.fixture
def server(closing):
    """Call it with the server's settings to serve the tiny model in this process."""
    from faultbook_llm import load
    from support.checkpoints import LLAMA
    from support.in_process import InProcessServer

    model = closing(load(LLAMA, "cpu", threads=1, supervised=True))
    return lambda **settings: InProcessServer(model, **settings)
