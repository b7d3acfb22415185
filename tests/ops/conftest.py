import numpy as np
import pytest

from support.allocations import separate_allocations


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def checks():
    return "all"


@pytest.fixture
def cuda(cuda, monkeypatch):
    separate_allocations(monkeypatch)
    return cuda
