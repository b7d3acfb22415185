import pytest

# Imported as well as registered, so that the tests run from a checkout that is not installed.
from faultbook_sim.pytest_plugin import pytest_configure, sim_gpu  # noqa: F401

pytest.importorskip("cuda.bindings")


@pytest.fixture
def gpu(sim_gpu):  # noqa: F811
    """The simulated GPU, with a context current."""
    from .host import open_context

    open_context()
    return sim_gpu
