import errno
import re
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
    Fp4,
)
from faultbook_llm.formats.mlx import quantize_affine
from faultbook_llm.formats.nvfp4 import nvfp4_divisor, quantize_nvfp4
from faultbook_llm.formats.rounding import Inputs
from faultbook_llm.quantize import calibration
from support.checkpoints import FIXTURES, LLAMA, Checkpoint, expected, logit_error, logit_limit
from support.devices import python
from support.matrices import FP4, normal

pytestmark = pytest.mark.slow


def unpack(codes, bits):
    stream = np.unpackbits(codes.view(np.uint8), axis=-1, bitorder="little")
    return stream.reshape(*codes.shape[:-1], -1, bits) @ (1 << np.arange(bits))


def spread(per_group, size):
    return np.repeat(per_group.astype(np.float64), size, axis=-1)


def dequantized(folder):
    """The same checkpoint as float32, by the formats' own definitions."""
    tensors, settings = folder.tensors(), folder.read().get("quantization")
    for module in [name.removesuffix(".scales") for name in tensors if name.endswith(".scales")]:
        bits, group = map(settings.get(module, settings).get, ("bits", "group_size"))
        scales, biases = (spread(tensors.pop(f"{module}.{n}"), group) for n in ("scales", "biases"))
        tensors[f"{module}.weight"] = unpack(tensors[f"{module}.weight"], bits) * scales + biases
    for name in [name.removesuffix("_packed") for name in tensors if name.endswith("_packed")]:
        scales = spread(tensors.pop(f"{name}_scale"), 16) / tensors.pop(f"{name}_global_scale")
        tensors[name] = FP4[unpack(tensors.pop(f"{name}_packed"), 4)] * scales
    folder.store({name: array.astype(np.float32) for name, array in tensors.items()})
    return folder.configure(without=["quantization", "quantization_config"])


@pytest.mark.parametrize("bits", AFFINE_BITS)
def test_affine_beats_spreading_the_codes_over_each_range(bits):
    rows = normal(np.random.default_rng(0), 50, 128)
    rows[0], rows[1, :32] = 0, -3
    layout, groups = Affine(bits, 32, dtype="F32"), rows[2:].reshape(48, 4, 32)
    got = layout.decode(quantize_affine(rows, layout))
    assert np.array_equal(got[0], rows[0]) and np.array_equal(got[1, :32], rows[1, :32])
    low, step = groups.min(-1, keepdims=True), np.ptp(groups, -1, keepdims=True) / (2**bits - 1)
    plain = np.square(np.rint((groups - low) / step) * step + low - groups).sum(-1)
    ours = np.square(got[2:].reshape(groups.shape) - groups).sum(-1)
    assert (ours <= 1.001 * plain).all()
    assert ours.sum() < 0.92 * plain.sum()


@pytest.mark.parametrize("layout", [Affine(3, 32), Fp4()], ids=str)
def test_compensation_lowers_the_error_on_other_inputs_of_the_same_kind(layout):
    rng = np.random.default_rng(0)
    rows = normal(rng, 40, 192)
    seen, unseen = normal(rng, 2, 1000, 24) @ normal(rng, 24, 192) + normal(rng, 2, 1000, 192)

    def error(inputs):
        if layout == Fp4():
            packed = quantize_nvfp4(rows, nvfp4_divisor(np.abs(rows).max()), inputs)
        else:
            packed = quantize_affine(rows, layout, inputs)
        return np.square(unseen @ (layout.decode(packed) - rows).T).sum()

    assert error(Inputs.of(seen.T @ seen, len(seen))) < 0.3 * error(None)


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
        ("gpt-oss", Format.affine, 8, 32),
        ("gemma4", Format.affine, 8, 32),
        ("gemma4-moe", Format.affine, 8, 32),
        ("qwen3.5-moe", Format.affine, 8, 32),
        ("phi3", Format.affine, 8, 32),
        ("qwen3-next", Format.affine, 8, 32),
        ("nemotron-h-latent", Format.affine, 8, 32),
        ("granite-hybrid-moe", Format.affine, 8, 32),
        ("lfm2", Format.affine, 8, 32),
        ("nemotron-h-moe", Format.nvfp4, 4, 16),
        ("gpt-oss", Format.nvfp4, 4, 16),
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
    with load(dequantized(out), cpu) as model:
        assert logit_error(packed, model.logits(prompt)) < logit_limit(cpu, packed=True)
    # Unrelated logits would be 1.4 away.
    assert logit_error(packed, dense) < {8: 0.08, 4: 0.7, 3: 0.9}[bits]


def test_sensitive_matrices_get_more_bits_unless_told_not_to(tmp_path):
    quantize(str(LLAMA), tmp_path / "mixed")
    quantize(str(LLAMA), tmp_path / "uniform", uniform=True)
    mixed, uniform = (Checkpoint(tmp_path / x).read()["quantization"] for x in ("mixed", "uniform"))
    assert uniform == {"bits": 4, "group_size": 64, "mode": "affine"}
    own = {name.rpartition(".")[2]: mixed[name]["bits"] for name in mixed.keys() - uniform.keys()}
    assert own == {"embed_tokens": 6, "q_proj": 5, "k_proj": 5, "v_proj": 5, "down_proj": 6}


@pytest.fixture
def text(tmp_path):
    words = np.random.default_rng(0).choice(["ab ", "ba ", "cab ", "abc\n"], 1200)
    (tmp_path / "text").write_text("".join(words))
    return tmp_path / "text"


@pytest.mark.parametrize(("name", "share"), [("qwen2", 0.5), ("mixtral", 0.75)])
def test_calibration_helps_as_reported(cpu, checkpoint, tmp_path, capsys, text, name, share):
    folder = checkpoint(name).with_tokenizer()
    quantize(str(folder), tmp_path / "plain", bits=3)
    assert "2,048 tokens of Python's language reference" in capsys.readouterr().out
    quantize(str(folder), tmp_path / "calibrated", bits=3, calibrate=text)
    out, err = capsys.readouterr()
    assert "calibrating on 3,584 tokens" in err
    assert "512 tokens of the text that calibration did not see" in out

    def log_probabilities(path):
        with load(path, cpu) as model:
            logits = model.logits(text.read_text()[-512:]).astype(np.float64)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    p, *others = map(log_probabilities, (folder, tmp_path / "plain", tmp_path / "calibrated"))
    plain, calibrated = (np.mean(np.sum(np.exp(p) * (p - q), axis=1)) for q in others)
    assert calibrated < share * plain
    assert float(re.search(r"divergence ([\d.]+)", out)[1]) == pytest.approx(calibrated, rel=0.25)


def test_calibration_with_little_memory_takes_more_passes(checkpoint, tmp_path, monkeypatch, text):
    folder, options = checkpoint().with_tokenizer(), {"calibration_tokens": 512, "measure": False}
    quantize(str(folder), tmp_path / "roomy", calibrate=text, **options)
    monkeypatch.setattr(calibration.Calibration, "_size", lambda self, product: 1 << 60)
    quantize(str(folder), tmp_path / "tight", calibrate=text, **options)
    roomy, tight = (Checkpoint(tmp_path / x) / "model.safetensors" for x in ("roomy", "tight"))
    assert roomy.read_bytes() == tight.read_bytes()


def test_calibration_that_cannot_be_done_writes_nothing(checkpoint, tmp_path, text):
    folder = checkpoint()
    with pytest.raises(errors.MissingTokenizer):
        quantize(str(folder), tmp_path / "out", calibrate=text)
    with pytest.raises(errors.CheckpointIo, match="absent"):
        quantize(str(folder.with_tokenizer()), tmp_path / "out", calibrate=tmp_path / "absent")
    with pytest.raises(errors.NonFiniteLogits):
        quantize(
            str(folder.with_nan("model.layers.1.mlp.up_proj.weight")),
            tmp_path / "out",
            calibrate=text,
        )
    assert not (tmp_path / "out").exists()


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


def test_other_templates_and_the_licence_come_along(checkpoint, tmp_path):
    folder, names = checkpoint(), ("LICENSE", "additional_chat_templates/tool_use.jinja")
    (folder / "additional_chat_templates").mkdir()
    for name in names:
        (folder / name).write_text(name)
    quantize(str(folder), tmp_path / "out", measure=False)
    assert tuple((tmp_path / "out" / name).read_text() for name in names) == names


@pytest.mark.parametrize("place", [".", "out"], ids=["beside", "within"])
def test_the_draft_of_a_killed_run_is_removed_but_not_one_in_use(tmp_path, place):
    script = "import os, sys, pathlib; from faultbook_llm.checkpoint.writer import new_folder\n"
    script += "os.chdir(sys.argv[1])\n"
    script += "with new_folder(pathlib.Path(sys.argv[2])): os.kill(os.getpid(), 9)"
    (tmp_path / place).mkdir(exist_ok=True)
    with writer.new_folder(tmp_path / "other") as in_use:
        python("-c", script, tmp_path / place, tmp_path / "out")
        assert len([*tmp_path.rglob(".faultbook-draft-*")]) == 2
        quantize(str(LLAMA), tmp_path / "out", measure=False)
        assert [*tmp_path.rglob(".faultbook-draft-*")] == [in_use.parent]
