import pytest

from support.allocations import separate_allocations


@pytest.fixture
def checks():
    return "all"


@pytest.fixture
def cuda(cuda, monkeypatch):
    separate_allocations(monkeypatch)
    return cuda
