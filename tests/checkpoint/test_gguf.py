"""GGUF files. Their logits are compared with llama.cpp's among the fixtures."""

import json
import os
import signal

import numpy as np
import psutil
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from faultbook_llm.checkpoint.gguf.container import Gguf
from faultbook_llm.checkpoint.gguf.tensor import BLOCKS
from faultbook_llm.formats.recognize import Formats
from faultbook_llm.models.upload import Placeholders
from faultbook_llm.models.weights import Projection
from faultbook_llm.ops.library import Library
from faultbook_llm.text.processor import Processor
from support.checkpoints import FIXTURES, expected, greedy
from support.devices import command
from support.gguf import GgufFile
from support.matrices import activations, assert_close, normal, product

sweep = pytest.mark.sweep
HELLO = [{"role": "user", "content": "héllo </s>"}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def processor(file, path):
    return Processor(Gguf(file.write(path)), errors.UnsupportedVisionContract.NoTower(), 64)


@pytest.mark.parametrize(
    "kind", ["cpu", *(pytest.param(x, marks=sweep) for x in ("portable", "cuda"))]
)
def test_every_type_decodes_as_in_the_gguf_package(request, kind):
    library, rng = Library(request.getfixturevalue(kind)), np.random.default_rng(0)
    container = Gguf(FIXTURES / "gguf-types/model.gguf")
    formats, tensors = Formats(container.document("config.json"), container), container.tensors()
    assert {tensor.dtype for tensor in tensors} == set(BLOCKS)
    with np.load(FIXTURES / "gguf-types/expected-rows.npz") as rows:
        for tensor in [tensor for tensor in tensors if len(tensor.shape) == 2]:
            stored = formats.matrix(tensors, tensor.name.removesuffix(".weight"), *tensor.shape)
            matrix = Placeholders(library).matrix(Projection((stored,)))
            matrix.fill(stored.map())
            ids = library.device.upload(np.arange(stored.rows, dtype=np.int32))
            matrix.embed(ids, out := library.device.buffer(tensor.shape), stored.rows)
            got, wanted = out.read(), rows[tensor.stored_name]
            # A GPU multiplies scales of two levels out into F16, whose rounding is 2^-11.
            rounded = library.cuda and stored.layout.factor_bits
            assert_close(got[:1], wanted, 3 * 2**-11 if rounded else 2**-22)
            if not library.cuda:
                assert matrix._data.nbytes == tensor.nbytes or tensor.dtype == "IQ4_XS"
                x = normal(rng, 9, stored.cols)
                assert_close(product(matrix, x), activations(matrix, x) @ got.T, 1e-5)


def test_it_chats_as_the_same_tokenizer_in_a_folder_does(cpu, checkpoint, path):
    with load(GgufFile.of().with_tokenizer().write(path), cpu) as model:
        with load(checkpoint().with_tokenizer(), cpu) as folder:
            assert model.encode("héllo <s>") == folder.encode("héllo <s>")
            counts = [m.chat(HELLO, greedy(1)).prompt_tokens for m in (model, folder)]
        assert counts[0] == counts[1]
        schema = {"enum": ["yes", "no"]}
        reply = model.chat(HELLO, Sampling(json_schema=schema, max_tokens=20))
    assert json.loads(reply.text) in schema["enum"]
    assert reply.finish_reason == "stop"


def test_a_sentencepiece_vocabulary_merges_by_score(path):
    pieces = {"▁": -9.0, "a": -9.0, "b": -9.0, "▁a": -3.0, "ab": -1.0, "▁ab": -5.0, "bb": -0.5}
    tokens = ["<unk>", "<s>", "</s>", "<end_of_turn>", *pieces]
    tokens += [*(f"<0x{byte:02X}>" for byte in range(256)), "[PAD267]"]
    file = GgufFile.of().with_vocabulary(
        model="llama",
        tokens=tokens,
        token_type=[2, 3, 3, 3, *[1] * 7, *[6] * 256, 5],
        scores=[pieces.get(token, 0.0) for token in tokens],
    )
    made = processor(file, path)
    ids = made.tokenizer.encode("ab abbé")
    assert [tokens[i] for i in ids] == ["<s>", "▁ab", "▁a", "bb", "<0xC3>", "<0xA9>"]
    assert made.tokenizer.decode([*ids, 267]) == "ab abbé"
    assert made.stop_ids == {2, 3}
    plain = processor(file.with_vocabulary(add_space_prefix=False, add_bos_token=False), path)
    assert plain.tokenizer.encode("ab") == [tokens.index("ab")]


def test_a_template_for_tools_and_sampling_defaults(path):
    keys = {
        "tokenizer.chat_template.tool_use": "{{ messages }}{{ tools }}{{ eos_token }}",
        "general.sampling.temp": 0.5,
    }
    made = processor(GgufFile.of().with_tokenizer().change(**keys), path)
    tool = {"type": "function", "function": {"name": "f"}}
    assert made.encode_chat(HELLO, [tool]).ids[-1] == 2
    assert made.generation_config.get("temperature") == 0.5


def test_any_part_of_a_split_model_and_a_file_without_a_suffix(cpu, tmp_path):
    prompt, answer, _ = expected(FIXTURES / "gguf-llama")
    GgufFile.of().write_split(tmp_path / "tiny", 3)
    for name in tmp_path / "tiny-00002-of-00003.gguf", GgufFile.of().write(tmp_path / "blob"):
        with load(name, cpu) as model:
            assert model.generate(prompt, greedy()).token_ids == answer


def test_blocks_that_only_predict_further_tokens_are_left_out(cpu, path):
    prompt, answer, _ = expected(FIXTURES / "gguf-llama")
    file = GgufFile.of().change(**{"llama.block_count": 3, "llama.nextn_predict_layers": 1})
    with load(
        file.store(**{"blk.2.nextn.enorm.weight": ("F32", (8,), bytes(32))}).write(path), cpu
    ) as model:
        assert model.generate(prompt, greedy()).token_ids == answer


def test_inspect(path):
    done = command("inspect", GgufFile.of().with_tokenizer().write(path), "--device=cpu", "--json")
    report = json.loads(done.stdout)
    assert (report["family"], report["tokenizer"]) == ("llama", True)


def test_a_new_worker_takes_the_same_file_and_no_other(path):
    prompt, answer, _ = expected(FIXTURES / "gguf-llama")
    file, before = GgufFile.of(), set(psutil.Process().children())

    def kill_the_worker():
        for child in set(psutil.Process().children()) - before:
            if "resource_tracker" not in " ".join(child.cmdline()):
                os.kill(child.pid, signal.SIGKILL)

    with load(file.write(path), "cpu", threads=1, supervised=True) as model:
        kill_the_worker()
        assert model.generate(prompt, greedy()).token_ids == answer
        file.change(**{"llama.rope.freq_base": 1e3}).write(path)
        kill_the_worker()
        with pytest.raises(errors.FaultbookError) as caught:
            model.generate(prompt, greedy())
    assert "changed" in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"llama.attention.clamp_kqv": 8.0}, "attention.clamp_kqv"),
        ({"llama.attention.causal": False}, "is_causal"),
        ({"llama.attention.head_count_kv": [2, 1]}, "llama.attention.head_count_kv"),
        ({"llama.embedding_length": None}, "llama.embedding_length"),
        ({"llama.block_count": 1}, "blk.1."),
        ({"llama.block_count": 3}, "layers.2."),
        ({"llama.feed_forward_length": 64}, "gate_proj"),
        ({"prism.hadamard.version": 1}, "hadamard"),
        ({"tokenizer.ggml.eos_token_id": 320}, "tokenizer.ggml.eos_token_id"),
    ],
)
def test_what_cannot_be_honoured_is_named(cpu, path, keys, named):
    with pytest.raises(errors.FaultbookError, match=named):
        load(GgufFile.of().with_tokenizer().change(**keys).write(path), cpu)


def test_a_damaged_header_gives_a_catalog_error_or_a_model(path):
    whole = (
        GgufFile.of().with_tokenizer(tokens=list("abc"), token_type=None).write(path).read_bytes()
    )
    end, rng, refused = min(t.offset for t in Gguf(path).tensors()), np.random.default_rng(0), 0
    for at in rng.integers(end, size=300):
        path.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            container = Gguf(path)
            container.tensors(), container.tokenizer(), container.document("generation_config.json")
        except errors.FaultbookError:
            refused += 1
    assert refused > 100
    for size in 0, 10, end // 2, len(whole) - 100:
        path.write_bytes(whole[:size])
        with pytest.raises(errors.TruncatedCheckpoint, match=r"model\.gguf"):
            Gguf(path).tensors()


def with_token(spelling, kind, **keys):
    """The last token is this one."""
    file = GgufFile.of().with_tokenizer(**keys)
    tokens, kinds = (file.metadata[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type"))
    return file.with_vocabulary(tokens=[*tokens[:-1], spelling], token_type=[*kinds[:-1], kind])


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [("<|im_end|>", 1), ("<end_of_turn>", 1), ("<\uff5cend▁of▁sentence\uff5c>", 3), ("<EOT>", 3)],
)
def test_a_turn_ends_at_a_known_spelling_whatever_its_type(cpu, path, spelling, kind):
    with load(with_token(spelling, kind).write(path), cpu) as model:
        out = model.generate("a", Sampling(max_tokens=4, logit_bias={319: 100}))
        assert (out.text, out.token_ids, out.finish_reason) == ("", [319], "stop")
        assert model.encode(spelling) == [319]


def test_an_html_tag_is_no_end(path):
    usual = GgufFile.of().with_tokenizer(eos_token_id=0)
    assert 2 in processor(usual, path).stop_ids
    assert processor(with_token("<|tool_response>", 4, eos_token_id=0), path).stop_ids == {0, 319}
    ordinary = usual.with_vocabulary(token_type=[3, 3] + [1] * 318)
    assert processor(ordinary.change(**{"tokenizer.chat_template": "x"}), path).stop_ids == {0}


def test_gemma_4_always_starts_with_its_token(path):
    keys = {"model": "gemma4", "merges": None, "bos_token_id": 1, "add_bos_token": False}
    assert processor(GgufFile.of().with_tokenizer(**keys), path).ids("ab") == [1, 100, 101]


def test_suppressed_tokens_are_never_chosen(device, path, checkpoint):
    file = GgufFile.of().with_tokenizer(suppress_tokens=[7]).write(path)
    folder = checkpoint().write("generation_config.json", {"suppress_tokens": [7, 9999]})
    for source in file, folder:
        with load(source, device) as model:
            for temperature in 0, 1e-20, 1e20:
                policy = Sampling(temperature=temperature, max_tokens=2, logit_bias={7: 100, 8: 60})
                ids = model.generate([1], policy).token_ids
                assert 7 not in ids and (temperature > 1 or ids == [8, 8])


def test_yarns_attention_factor_is_ignored_as_in_llama_cpp(cpu, path):
    file = GgufFile.of("gguf-qwen3-yarn")
    prompt, _, _ = expected(FIXTURES / "gguf-qwen3-yarn")
    with load(file.write(path), cpu) as model:
        wanted = model.logits(prompt)
    with load(
        file.change(**{"qwen3.rope.scaling.yarn_attn_factor": 0.878}).write(path), cpu
    ) as model:
        assert np.array_equal(model.logits(prompt), wanted)


@pytest.mark.parametrize(("base", "window"), [(1e4, 4096), (1e6, None)])
def test_the_first_mistral_gets_the_window_that_its_file_lacks(path, base, window):
    sizes = {
        "block_count": 32,
        "embedding_length": 4096,
        "feed_forward_length": 14336,
        "context_length": 32768,
        "attention.head_count": 32,
        "attention.head_count_kv": 8,
        "attention.key_length": 128,
        "attention.value_length": 128,
        "rope.dimension_count": 128,
        "rope.freq_base": base,
    }
    file = GgufFile.of().change(**{f"llama.{key}": value for key, value in sizes.items()})
    config = Gguf(file.write(path)).document("config.json")
    assert config.get("sliding_window") == window
