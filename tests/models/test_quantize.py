import errno
from pathlib import Path

import numpy as np
import pytest
import safetensors

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.checkpoint import writer
from faultbook_llm.cli.quantize import Format, quantize
from faultbook_llm.formats.layouts import (
    AFFINE_BITS,
    Affine,
)
from faultbook_llm.formats.mlx import quantize_affine
from faultbook_llm.formats.nvfp4 import nvfp4_divisor, quantize_nvfp4
from support.checkpoints import FIXTURES, LLAMA, Checkpoint, expected, logit_error, logit_limit
from support.matrices import FP4, normal


def unpack(codes, bits):
    stream = np.unpackbits(codes.view(np.uint8), axis=-1, bitorder="little")
    return stream.reshape(*codes.shape[:-1], -1, bits) @ (1 << np.arange(bits))


def spread(per_group, size):
    return np.repeat(per_group.astype(np.float64), size, axis=-1)


def dequantized(folder, bits, group):
    """The same checkpoint as float32, by the formats' own definitions."""
    tensors = folder.tensors()
    for module in [name.removesuffix(".scales") for name in tensors if name.endswith(".scales")]:
        scales, biases = (spread(tensors.pop(f"{module}.{n}"), group) for n in ("scales", "biases"))
        tensors[f"{module}.weight"] = unpack(tensors[f"{module}.weight"], bits) * scales + biases
    for name in [name.removesuffix("_packed") for name in tensors if name.endswith("_packed")]:
        scales = spread(tensors.pop(f"{name}_scale"), 16) / tensors.pop(f"{name}_global_scale")
        tensors[name] = FP4[unpack(tensors.pop(f"{name}_packed"), 4)] * scales
    folder.store({name: array.astype(np.float32) for name, array in tensors.items()})
    return folder.configure(without=["quantization", "quantization_config"])


@pytest.mark.parametrize("bits", AFFINE_BITS)
def test_affine_rounds_to_the_nearest_step(bits):
    rows = normal(np.random.default_rng(0), 5, 128)
    rows[0], rows[1, :32] = 0, -3
    packed = quantize_affine(rows, Affine(bits, 32, dtype="F32"))
    got = unpack(packed.codes, bits) * spread(packed.scales, 32) + spread(packed.biases, 32)
    step = spread(np.ptp(rows.reshape(5, 4, 32), axis=-1), 32) / (2**bits - 1)
    assert (np.abs(got - rows) <= 0.5001 * step).all()


def test_nvfp4_rounds_to_the_nearest_value():
    rows = normal(np.random.default_rng(0), 5, 64) * np.float32([[0], [1e-7], [0.1], [1], [9]])
    packed = quantize_nvfp4(rows, nvfp4_divisor(np.abs(rows).max()))
    scales = spread(packed.scales, 16) * packed.global_scale
    assert packed.scales.astype(np.float32).max() == 448
    nearest = np.abs(FP4 * scales[..., None] - rows[..., None]).min(-1)
    assert np.allclose(np.abs(FP4[unpack(packed.codes, 4)] * scales - rows), nearest)


@pytest.mark.parametrize(
    ("name", "layout", "bits", "group"),
    [
        ("llama3-rope", Format.affine, 8, 32),
        ("gemma3-text", Format.affine, 8, 32),
        ("qwen2", Format.affine, 3, 64),
        ("mixtral", Format.affine, 4, 64),
        ("granite-moe", Format.affine, 8, 32),
        ("granite-moe", Format.affine, 4, 64),
        ("mistral-window", Format.affine, 4, 64),
        ("llama", Format.nvfp4, 4, 16),
        ("qwen3-moe", Format.nvfp4, 4, 16),
        ("granite-moe", Format.nvfp4, 4, 16),
    ],
)
def test_what_is_written_runs_as_its_values_say(cpu, tmp_path, name, layout, bits, group):
    out, (prompt, _, dense) = Checkpoint(tmp_path / "new/out"), expected(FIXTURES / name)
    quantize(str(FIXTURES / name), out.folder, layout, bits, group)
    assert safetensors.deserialize((out / "model.safetensors").read_bytes())
    with load(out, cpu) as model:
        packed = model.logits(prompt)
    with load(dequantized(out, bits, group), cpu) as model:
        assert logit_error(packed, model.logits(prompt)) < logit_limit(cpu, packed=True)
    # Unrelated logits would be 1.4 away.
    assert logit_error(packed, dense) < {8: 0.08, 4: 0.7, 3: 0.9}[bits]


def test_the_tokenizer_comes_along_and_dense_leftovers_are_reported(checkpoint, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    quantize(str(checkpoint().with_tokenizer()), tmp_path / "empty", group_size=128)
    assert "2 matrices stay dense" in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "empty").iterdir()} == {
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    }


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("mlx-affine-4bit", {}, errors.MissingCapability),
        ("llama", {"bits": 7}, errors.InvalidSetting),
        ("llama", {"group_size": 0}, errors.InvalidSetting),
        ("llama", {"layout": Format.nvfp4, "bits": 8}, errors.InvalidSetting),
    ],
)
def test_refusals_write_nothing(tmp_path, name, options, error):
    with pytest.raises(error):
        quantize(str(FIXTURES / name), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_weight_that_is_not_finite_is_named(checkpoint, tmp_path):
    name = "model.layers.1.mlp.down_proj.weight"
    folder = checkpoint().replace({name: np.full((128, 192), np.inf, np.float16)})
    with pytest.raises(errors.ModelError, match=name):
        quantize(str(folder), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["llama"]


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (OSError(errno.ENOSPC, "full"), errors.CheckpointIo),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_an_interrupted_run_leaves_nothing(tmp_path, monkeypatch, failure, error):
    def fail(self):
        raise failure

    monkeypatch.setattr(writer.TensorWriter, "finish", fail)
    with pytest.raises(error):
        quantize(str(LLAMA), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_work_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(errors.OutputExists), writer.new_folder(tmp_path / "out") as draft:
        (draft / "ours").touch()
        (tmp_path / "out/theirs").mkdir(parents=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "theirs"]


def test_the_current_folder_is_filled_and_not_replaced(tmp_path, monkeypatch, cpu):
    monkeypatch.chdir(tmp_path)
    quantize(str(LLAMA), Path())
    names = {path.name for path in Path().iterdir()}
    assert names == {"config.json", "generation_config.json", "model.safetensors"}
    load(".", cpu).close()


def test_work_that_appears_in_the_current_folder_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(errors.OutputExists), writer.new_folder(Path()) as draft:
        (draft / "config.json").write_text("ours")
        Path("config.json").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.parametrize("layout", Format)
def test_a_tied_embedding_that_is_stored_as_the_head(checkpoint, tmp_path, cpu, layout):
    folder, table, prompt = checkpoint(), "model.embed_tokens.weight", expected(LLAMA)[0]
    folder.replace({"lm_head.weight": folder.tensors()[table], table: None})
    with load(folder, cpu) as model, load(LLAMA, cpu) as usual:
        assert np.array_equal(model.logits(prompt), usual.logits(prompt))
    quantize(str(folder), tmp_path / "ours", layout)
    quantize(str(LLAMA), tmp_path / "usual", layout)
    ours, usual = (Checkpoint(tmp_path / name) / "model.safetensors" for name in ("ours", "usual"))
    assert ours.read_bytes() == usual.read_bytes()
