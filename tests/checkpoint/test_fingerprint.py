import os

import pytest

from faultbook_errors import CheckpointChanged
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.checkpoint.fingerprint import check_unchanged, fingerprint

SIZE = 4 << 20


def replaced(path):
    other = path.with_name("other")
    other.write_bytes(bytes(SIZE - 1) + b"x")
    other.replace(path)
    os.utime(path, (0, 0))


def overwritten(path):
    path.write_bytes(b"x" * SIZE)
    os.utime(path, (0, 0))


def edited(path):
    path.write_bytes(bytes(SIZE - 1) + b"x")


def given_a_config(path):
    path.with_name("generation_config.json").write_text("{}")


@pytest.mark.parametrize("change", [replaced, overwritten, edited, given_a_config])
def test_changes_are_noticed_in_a_file_too_large_to_hash(tmp_path, change):
    (weights := tmp_path / "model.safetensors").write_bytes(bytes(SIZE))
    os.utime(weights, (0, 0))
    before = fingerprint(Folder(tmp_path))
    (tmp_path / "README.md").touch()
    check_unchanged(before, fingerprint(Folder(tmp_path)))
    change(weights)
    with pytest.raises(CheckpointChanged):
        check_unchanged(before, fingerprint(Folder(tmp_path)))
