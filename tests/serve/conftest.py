import pytest

from support.agents import as_agent
from support.checkpoints import ENCODERS, Checkpoint
from support.server import serving


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = as_agent(Checkpoint.copy("llama", tmp_path_factory.mktemp("models") / "agent"))
    models = map(str, (folder.folder, ENCODERS / "bert", ENCODERS / "bert-reranker"))
    with serving(*models, "--cors-origin", "https://example.com") as running:
        yield running
