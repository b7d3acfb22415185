"""Slices of the quantized formats, and what is wrong with their configs and tensors."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.formats.bits import pack, unpack
from faultbook_llm.formats.recognize import Formats
from support.checkpoints import FIXTURES, expected, greedy

UP = "model.layers.0.mlp.up_proj"
PACKED = [
    "awq",
    "gptq-act-order",
    "fp8-transformers",
    "fp8-compressed-tensors",
    "int4-compressed-tensors",
    "int8-compressed-tensors",
    "mxfp4-compressed-tensors",
]


def matrix(folder, module, *shape):
    container = Folder(folder)
    formats = Formats(container.document("config.json"), container)
    return formats.matrix(container.tensors(), module, *shape)


def decode(stored):
    return stored.layout.decode(stored.map())


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_codes_make_a_little_endian_bit_stream(bits):
    codes = np.random.default_rng(0).integers(1 << bits, size=(3, 32), dtype=np.uint8)
    numbers = [sum(int(code) << bits * i for i, code in enumerate(row)) for row in codes]
    assert [int.from_bytes(row.tobytes(), "little") for row in pack(codes, bits)] == numbers
    assert np.array_equal(unpack(pack(codes, bits), bits), codes)


@pytest.mark.parametrize("name", PACKED)
def test_a_slice_may_start_at_any_row(name):
    whole = matrix(FIXTURES / name, UP, 192, 128)
    assert np.array_equal(decode(whole.part(20, 170).part(7, 131)), decode(whole)[27:158])


def test_each_expert_of_an_fp8_bank_has_its_own_blocks(checkpoint):
    """Its 192 rows end in half a block."""
    folder = checkpoint("fp8-compressed-tensors")
    codes, scales = (folder.tensors()[f"{UP}.{name}"] for name in ("weight", "weight_scale"))
    scales = np.stack([scales, scales]).astype("f4") * np.float32([1, 2])[:, None, None]
    folder.replace({"bank": np.stack([codes, codes]), "bank_scale_inv": scales})
    one, bank = matrix(folder.folder, UP, 192, 128), matrix(folder.folder, "bank", 2, 192, 128)
    assert np.array_equal(decode(bank.part(192, 192)), 2 * decode(one))


def test_the_zero_biases_of_autogptq_pass_and_no_others(cpu, checkpoint):
    folder = checkpoint("gptq-act-order")
    prompt, answer, _ = expected(folder)
    with load(folder.replace({f"{UP}.bias": np.zeros(192, "f2")}), cpu) as model:
        assert model.generate(prompt, greedy()).token_ids == answer
    with pytest.raises(errors.UnusedTensor):
        load(folder.replace({f"{UP}.bias": np.ones(192, "f2")}), cpu)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("awq", "version", "gemv"),
        ("awq", "zero_point", False),
        ("gptq-v2", "checkpoint_format", "marlin"),
        ("gptq-v2", "bits", 5),
        ("fp8-transformers", "fmt", "e5m2"),
        ("fp8-modelopt", "quant_algo", "W4A8_AWQ"),
        ("int4-compressed-tensors", "transform_config", {"config_groups": {"u": {}}}),
    ],
)
def test_other_variants_are_refused_by_name(cpu, checkpoint, name, key, value):
    folder = checkpoint(name)
    folder.configure(quantization_config=folder.read()["quantization_config"] | {key: value})
    with pytest.raises(errors.MissingCapability, match=key):
        load(folder, cpu)


@pytest.mark.parametrize("name", PACKED)
def test_a_tensor_of_the_wrong_shape_is_named_with_its_file(checkpoint, name):
    folder = checkpoint(name)
    tensors = folder.tensors()
    for key in [k for k in tensors if k.startswith(UP) and not k.endswith("_shape")]:
        for wrong in np.resize(tensors[key], (7, 7)), np.resize(tensors[key], (7,)):
            with pytest.raises(errors.FaultbookError) as caught:
                matrix(folder.store(tensors | {key: wrong}).folder, UP, 192, 128)
            assert f"tensor {key} is in {folder / 'model.safetensors'}" in caught.value.__notes__
