import json
import random

import numpy as np
import pytest
import safetensors

import faultbook_errors as errors
from faultbook_llm.checkpoint.safetensors import read_header
from faultbook_llm.checkpoint.tensor import DTYPES, numpy_dtype
from support.checkpoints import write_file, write_tensors

TENSORS = {
    "a": np.arange(6, dtype=np.float32).reshape(2, 3),
    "empty": np.zeros((0, 4), np.int64),
    "scalar": np.array(3, np.float16),
    "ü.weight": np.arange(5).astype(numpy_dtype("BF16")),
}
ONE = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def ours(path):
    return {n: (t.dtype, list(t.shape), t.map().tobytes()) for n, t in read_header(path).items()}


def theirs(path):
    parsed = safetensors.deserialize(path.read_bytes())
    return {name: (t["dtype"], t["shape"], bytes(t["data"])) for name, t in parsed}


@pytest.mark.parametrize("options", [{}, {"pad": False}, {"__metadata__": None}])
def test_agrees_with_the_library(path, options):
    write_tensors(path, TENSORS, **options)
    assert ours(path) == theirs(path)
    assert len(ours(path)) == len(TENSORS)


def mutate(rng, good):
    length = int.from_bytes(good[:8], "little")
    if rng.random() < 0.5:
        data, at = bytearray(good), rng.randrange(len(good) if rng.random() < 0.2 else 8 + length)
        data[at : at + rng.choice([0, 1, 1, 1, 4, 999])] = rng.choices(
            b'0123456789-.e,:"[]{} \\\0\xff', k=rng.choice([0, 1, 1, 1])
        )
        return bytes(data)
    header = json.loads(good[8 : 8 + length])
    entry = header[rng.choice(list(header))]
    sizes = [0, 1, 2, 3, 6, 24, 26, 36, -1, 2.0, True, "2", None, 1 << 32, 1 << 62, 1 << 64]
    entry[rng.choice([*entry, "extra"])] = rng.choice(
        [rng.choices(sizes, k=rng.randrange(4)), rng.choice([*DTYPES, "f32", {}, *sizes])]
    )
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + good[8 + length :]


@pytest.mark.slow
def test_mutations_are_judged_as_the_library_judges_them(path):
    good, rng, accepted = write_tensors(path, TENSORS).read_bytes(), random.Random(0), 0
    for _ in range(4000):
        path.write_bytes(mutate(rng, good))
        try:
            wanted = theirs(path)
        except safetensors.SafetensorError:
            with pytest.raises(errors.CheckpointError) as caught:
                ours(path)
            assert str(path) in " ".join(
                [str(caught.value), *getattr(caught.value, "__notes__", [])]
            )
        else:
            assert ours(path) == wanted, path.read_bytes()
            accepted += 1
    assert 200 < accepted < 3800


@pytest.mark.parametrize(
    ("header", "data", "error", "words"),
    [
        ({"w": ONE | {"dtype": "C64"}}, 4, errors.UnsupportedDType, "C64"),
        ({"w": ONE | {"shape": [2]}}, 4, errors.InvalidTensorSize, "w needs 8 bytes"),
        ({"w": ONE | {"shape": [-1]}}, 4, errors.ModelError, "shape of tensor w"),
        ({"w": ONE, "x": ONE}, 4, errors.ModelError, "tensor x overlaps"),
        ({"w": ONE | {"data_offsets": [4, 8]}}, 8, errors.ModelError, "gap"),
        ({"w": ONE}, 1, errors.TruncatedCheckpoint, "3 bytes are missing"),
        ({"w": ONE}, 9, errors.ModelError, "5 bytes after"),
        (b'{"w": {}, "w": {}}', 0, errors.DuplicateTensor, "w appears twice"),
        (b"[]", 0, errors.ModelError, "object"),
        (b'{"a":' + b"[" * 100_000, 0, errors.ModelError, "limit of 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(path, header, data, error, words):
    with pytest.raises(error, match=words):
        read_header(write_file(path, header, bytes(data)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"GGUF\3\0\0\0" + bytes(99), "seems to be GGUF"),
        (b"<!DOCTYPE html>", "a web page"),
        ((1 << 40).to_bytes(8, "little"), "the limit is 100,000,000"),
    ],
)
def test_other_kinds_of_file(path, content, words):
    path.write_bytes(content)
    with pytest.raises(errors.ModelError, match=words) as caught:
        read_header(path)
    assert path.name in str(caught.value)


def test_brackets_in_names_are_not_nesting(path):
    name = '[{\\"' * 100
    assert list(read_header(write_file(path, {name: ONE}, bytes(4)))) == [name]


def test_a_file_cut_short_after_its_header_was_read(path):
    tensor = read_header(write_tensors(path, {"w": np.zeros(9000, np.float32)}))["w"]
    path.write_bytes(path.read_bytes()[:-30_000])
    with pytest.raises(errors.TruncatedCheckpoint, match="30,000"):
        tensor.map()
