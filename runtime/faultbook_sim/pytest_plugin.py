"""The `sim_gpu` fixture. Nothing is built or loaded until a test asks for it."""

from collections.abc import Iterator
from typing import Any

import pytest

from .session import SimulatedGpu, simulated_gpu


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "sim_gpu(**options): options of simulated_gpu for the sim_gpu fixture"
    )


@pytest.fixture
def sim_gpu(request: pytest.FixtureRequest) -> Iterator[SimulatedGpu]:
    """A fresh simulated GPU for this process and its children, set up by the `sim_gpu` marker."""
    options: dict[str, Any] = {}
    for marker in request.node.iter_markers("sim_gpu"):
        if marker.args:
            raise TypeError("the sim_gpu marker takes keyword arguments only")
        options = {**marker.kwargs, **options}
    with simulated_gpu(**{"children": True, **options}) as gpu:
        yield gpu
    for line in gpu.unfired():
        request.node.warn(pytest.PytestWarning(f"the injected failure {line}"))
