import json
import os
import shutil
from pathlib import Path

import pytest

from support.devices import command
from support.gguf import GgufFile
from support.hub import COMMIT, fake_hub


@pytest.fixture
def hub(tmp_path, closing):
    return closing(fake_hub(tmp_path / "cache"))


def run(hub, name, **environment):
    arguments = "run", name, "hi", "--max-tokens", 3, "--device", "cpu", "--json"
    done = command(*arguments, **hub.environment | environment)
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout)


def test_only_what_is_needed_is_fetched_and_only_once(hub, checkpoint):
    folder = checkpoint("llama3-rope").with_tokenizer().folder
    hub.repositories["owner/model"] = folder
    first = run(hub, "owner/model")
    assert len(first["token_ids"]) == 3
    assert hub.fetched == {p.name for p in folder.iterdir() if not p.name.startswith("expected")}
    requests = hub.requests
    assert run(hub, "owner/model") == first
    assert hub.requests == requests


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"model_type": "mamba"}, "UnsupportedDecoderLayer"),
        ({"hidden_size": 1 << 20, "intermediate_size": 1 << 24}, "OutOfMemory"),
    ],
)
def test_support_and_fit_are_checked_before_the_weights_come(hub, checkpoint, config, error):
    hub.repositories["owner/model"] = checkpoint(**config).folder
    assert run(hub, "owner/model")["error"] == error
    assert "model.safetensors" not in hub.fetched


@pytest.mark.slow
def test_failures_are_explained(hub, checkpoint, tmp_path):
    (tmp_path / "gguf").mkdir()
    (tmp_path / "gguf/model.gguf").touch()
    hub.repositories = {"owner/gated": checkpoint().folder, "owner/gguf": tmp_path / "gguf"}
    assert run(hub, "owner/unknown")["error"] == "CheckpointNotFound"
    assert run(hub, "owner/gated")["error"] == "HubAccessDenied"
    assert "GGUF files: model.gguf" in run(hub, "owner/gguf")["message"]
    assert run(hub, "owner/gated", HF_HUB_OFFLINE="1")["error"] == "HubUnreachable"


def test_a_whole_file_wins_over_an_index_of_absent_shards(hub, checkpoint):
    folder = checkpoint().with_tokenizer()
    shards = {f"w{i}": f"model-0000{i}-of-00005.safetensors" for i in range(1, 6)}
    folder.write("model.safetensors.index.json", {"weight_map": shards})
    hub.repositories["owner/model"] = folder.folder
    assert run(hub, "owner/model") == run(hub, folder)


@pytest.mark.slow
def test_an_interrupted_download_is_completed(hub, checkpoint, tmp_path):
    folder = checkpoint().with_tokenizer()
    hub.repositories["owner/model"] = folder.folder
    repository = tmp_path / "cache/hub/models--owner--model"
    for part in "refs", f"snapshots/{COMMIT}":
        (repository / part).mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    for name in "config.json", "model.safetensors", "tokenizer.json":
        shutil.copy(folder / name, repository / "snapshots" / COMMIT)
    assert run(hub, "owner/model") == run(hub, folder)
    assert hub.fetched - {"config.json"} == {"tokenizer_config.json", "generation_config.json"}

    # Without its record of absent files, and a hub to ask, the cache still serves.
    shutil.rmtree(repository / ".no_exist")
    hub.repositories.clear()
    assert len(run(hub, "owner/model")["token_ids"]) == 3


@pytest.mark.slow
def test_revisions_and_subfolders(hub, checkpoint, tmp_path):
    main, other = (checkpoint(name).with_tokenizer().folder for name in ("llama", "qwen2"))
    shutil.copytree(other, tmp_path / "branch/small/4bit")
    hub.repositories = {"owner/model": main, "owner/model@refs/pr/1": tmp_path / "branch"}
    name = "owner/model@refs/pr/1:small/4bit"
    assert run(hub, name) == run(hub, other) != run(hub, "owner/model")
    requests = hub.requests
    assert run(hub, name) == run(hub, other)
    assert hub.requests == requests


@pytest.mark.slow
def test_a_gguf_file_by_its_quantization(hub, tmp_path):
    folder, file = tmp_path / "repository", GgufFile.of("gguf-llama").with_tokenizer()
    (folder / "Q4_0").mkdir(parents=True)
    first = file.write_split(folder / "Q4_0/tiny-Q4_0", 2)
    for name in "mmproj-Q4_0", "Q4_0/tiny-UD-Q4_0", "tiny-Q4_0_4_4":
        (folder / f"{name}.gguf").touch()
    file.change(**{"general.architecture": "mamba"}).write(folder / "tiny.Q8_0.gguf")
    hub.repositories["owner/model"] = folder

    assert run(hub, "owner/model:Q8_0")["error"] == "UnsupportedDecoderLayer"
    assert "tiny.Q8_0.gguf" in run(hub, "owner/model:Q5_K_M")["message"]
    assert not hub.fetched
    local = run(hub, first)
    assert len(local["token_ids"]) == 3
    assert run(hub, "owner/model:q4_0") == local
    assert hub.fetched == {f"Q4_0/tiny-Q4_0-0000{i}-of-00002.gguf" for i in (1, 2)}
    requests = hub.requests
    assert run(hub, "owner/model:Q4_0/tiny-Q4_0-00001-of-00002.gguf") == local
    assert hub.requests == requests


@pytest.mark.slow
def test_a_tag_means_the_same_model_whatever_is_cached_or_lies_beside_it(hub, tmp_path):
    folder, file = tmp_path / "repository", GgufFile.of().with_tokenizer()
    folder.mkdir()
    for name in "x-Q8_0", "x-UD-Q8_0", "mtp-x-Q8_0", "dflash-x-Q4_0", "x-imatrix-Q4_0":
        file.write(folder / f"{name}.gguf")
    (folder / "config.json").write_text("{}")
    hub.repositories["owner/model"], hub.outages = folder, [503]
    assert run(hub, "owner/model")["message"].endswith("files: x-Q8_0.gguf, x-UD-Q8_0.gguf")
    assert "GGUF files" in run(hub, "owner/model:Q4_0")["message"]
    assert run(hub, "owner/model:UD-Q8_0")["token_ids"]
    assert run(hub, "owner/model:Q8_0")["token_ids"]
    assert (hub.fetched, hub.outages) == ({"x-UD-Q8_0.gguf", "x-Q8_0.gguf"}, [])


@pytest.mark.slow
def test_a_token_without_access_and_an_adapter_are_named(hub, checkpoint):
    folder = checkpoint()
    hub.repositories = dict.fromkeys(("owner/forbidden", "owner/tuned"), folder.folder)
    assert run(hub, "owner/forbidden")["error"] == "HubAccessDenied"
    folder.write("adapter_config.json", {}).write("adapter_model.safetensors", {})
    assert "an adapter lies beside" in run(hub, "owner/tuned")["message"]


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["link", "blob"])
def test_deleting_a_damaged_file_of_the_cache_mends_it(hub, checkpoint, deleted):
    hub.repositories["owner/model"] = checkpoint().with_tokenizer().folder
    wanted = run(hub, "owner/model")
    (link,) = Path(hub.environment["HF_HUB_CACHE"]).glob("*/snapshots/*/model.safetensors")
    os.truncate(link, 50_000)
    assert run(hub, "owner/model")["error"] == "TruncatedCheckpoint"
    (link if deleted == "link" else link.resolve()).unlink()
    assert run(hub, "owner/model") == wanted
