import errno
import json
import os

import pytest

import faultbook_errors as errors
from faultbook_llm import load
from support.checkpoints import expected, greedy

INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00003.safetensors"


def speaks(folder):
    prompt, answer, _ = expected(folder)
    with load(folder, "cpu") as model:
        return model.generate(prompt, greedy()).token_ids == answer


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_as_editors_save_them(checkpoint, encoding):
    folder = checkpoint("llama3-rope").with_tokenizer()
    for path in folder.folder.glob("*.json"):
        if path.name != "expected.json":
            text = json.dumps(json.loads(path.read_text()), indent="\t", ensure_ascii=False)
            path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert speaks(folder)


def test_harmless_differences(checkpoint):
    folder = checkpoint(
        rope_scaling=None, head_dim=None, hidden_size=128.0, quantization_config=None, a_tool="x"
    ).configure(eos_token_id=[2.0])
    folder.store(folder.tensors(), pad=False, __metadata__=None)
    for stray in ("._model.safetensors", "pytorch_model.bin", "consolidated.safetensors", INDEX):
        (folder / stray).write_bytes(b"\x80 not for us")
    assert speaks(folder)


def test_shards_without_their_index(checkpoint):
    folder = checkpoint("llama3-rope")
    (folder / INDEX).unlink()
    assert speaks(folder)


def test_files_linked_from_elsewhere_as_the_hubs_cache_has_them(checkpoint, tmp_path):
    for path in checkpoint("llama3-rope").folder.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert speaks(tmp_path)


@pytest.mark.parametrize(
    "shard",
    ["../x.safetensors", "/x.safetensors", "..\\x.safetensors", "x.bin", "a\0.safetensors", 3],
)
def test_an_index_names_only_safetensors_in_its_folder(checkpoint, shard):
    folder = checkpoint("llama3-rope").write(INDEX, {"weight_map": {"lm_head.weight": shard}})
    with pytest.raises(errors.ModelError) as caught:
        load(folder, "cpu")
    assert caught.value.path == str(folder / INDEX)


def test_a_shard_that_is_short_missing_or_repeated(checkpoint):
    folder = checkpoint("llama3-rope")
    whole = (folder / SHARD).read_bytes()
    (folder / SHARD).write_bytes(whole[:-1000])
    with pytest.raises(errors.TruncatedCheckpoint, match=f"{SHARD}.* 1,000 bytes"):
        load(folder, "cpu")
    (folder / SHARD).unlink()
    with pytest.raises(FileNotFoundError, match=SHARD):
        load(folder, "cpu")
    (folder / SHARD).write_bytes((folder / SHARD.replace("2", "1")).read_bytes())
    with pytest.raises(errors.DuplicateTensor) as caught:
        load(folder, "cpu")
    assert SHARD in caught.value.__notes__[0]


@pytest.mark.parametrize("name", ["model.onnx", "pytorch_model.bin"])
@pytest.mark.parametrize("config", [True, False])
def test_other_formats_are_told_what_is_supported(checkpoint, name, config):
    folder = checkpoint()
    for path in [*folder.folder.glob("*.safetensors"), *[folder / "config.json"] * (not config)]:
        path.unlink()
    # Opening this would block, so the test also shows that it is never opened.
    os.mkfifo(folder / name)
    for path in (folder, folder / name):
        with pytest.raises(errors.CheckpointNotFound, match=f"{name} .* only safetensors"):
            load(path, "cpu")


@pytest.mark.parametrize(
    "name", ["", "absent", "./absent", "/no/such", "a/b/c", "~nobody-x/y", None]
)
def test_paths_that_lead_nowhere(name):
    with pytest.raises(errors.CheckpointNotFound):
        load(name, "cpu")


def test_an_unreadable_file_is_still_an_os_error(checkpoint):
    path = checkpoint() / "model.safetensors"
    path.unlink()
    path.mkdir()
    with pytest.raises(errors.CheckpointIo) as caught:
        load(path.parent, "cpu")
    assert (caught.value.errno, caught.value.filename) == (errno.EISDIR, str(path))


@pytest.mark.parametrize(
    "name",
    ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"],
)
@pytest.mark.parametrize("content", [b"", b"{", b"[1]", b"\xff\xff{", b"version https://git-lfs/"])
def test_a_broken_file_is_named(checkpoint, name, content):
    folder = checkpoint().with_tokenizer()
    (folder / name).write_bytes(content)
    with pytest.raises(errors.ModelError) as caught:
        load(folder, "cpu")
    assert caught.value.path == str(folder / name)


def test_a_key_given_twice(checkpoint):
    path = checkpoint() / "config.json"
    path.write_text('{"vocab_size": 320, "rms_norm_eps": 0.1, ' + path.read_text()[1:])
    with pytest.raises(errors.ModelError, match="rms_norm_eps appears twice"):
        load(path.parent, "cpu")


@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
)
def test_a_broken_link_is_not_taken_for_an_absent_file(checkpoint, name):
    path = checkpoint().with_tokenizer() / name
    path.unlink()
    path.symlink_to("../../blobs/0123")
    with pytest.raises(errors.CheckpointNotFound, match=f"{name}: .*broken link.*cp -RL"):
        load(path.parent, "cpu")


@pytest.mark.parametrize("number", "123")
def test_a_missing_shard_is_named_without_an_index(checkpoint, number):
    folder, shard = checkpoint("llama3-rope"), SHARD.replace("2", number)
    (folder / INDEX).unlink()
    (folder / shard).unlink()
    with pytest.raises(errors.CheckpointNotFound, match=shard):
        load(folder, "cpu")


def test_shards_numbered_from_zero(checkpoint):
    folder = checkpoint("llama3-rope")
    (folder / INDEX).unlink()
    (folder / SHARD.replace("2", "3")).rename(folder / SHARD.replace("2", "0"))
    assert speaks(folder)


def test_an_adapter_is_never_passed_over_in_silence(checkpoint, caplog):
    folder = checkpoint().write("adapter_config.json", {})
    assert speaks(folder)
    assert "adapter" in caplog.text
    (folder / "config.json").unlink()
    with pytest.raises(errors.CheckpointNotFound, match="merge it into its base model"):
        load(folder, "cpu")


def test_near_misses_say_what_to_give_instead(checkpoint, tmp_path):
    with pytest.raises(errors.CheckpointNotFound, match=f"but {checkpoint()} has one"):
        load(tmp_path, "cpu")
    with pytest.raises(errors.CheckpointNotFound, match=r"give the name, owner/model$"):
        load("https://huggingface.co/owner/model/tree/main", "cpu")


@pytest.mark.parametrize(
    ("content", "words"), [(bytes(4096), "never finished"), (b"Entry not found", "'Entry no'")]
)
def test_what_a_failed_download_leaves(checkpoint, content, words):
    path = checkpoint() / "model.safetensors"
    path.write_bytes(content)
    with pytest.raises(errors.ModelError, match=words):
        load(path.parent, "cpu")
