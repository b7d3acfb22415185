"""Gemma 3, Gemma 4 and Qwen3.5 with pictures, against transformers."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.models import contents
from faultbook_llm.models.blocks.attention import Attention
from faultbook_llm.models.vision import VisionSpec
from faultbook_llm.text.margins import with_margins
from faultbook_llm.text.tiling import TILERS
from support.checkpoints import expected, greedy, logit_limit
from support.pictures import NAMES, PICTURED, PICTURES, Pictured, asking, error_of, noise, text_of

# The loosest limit of any device.
WRONG = 0.04


def check(folder, name, device):
    ids, answer, _ = expected(PICTURED / name)
    with load(folder, device) as model:
        assert model._processor.encode(text_of(name), PICTURES).ids == ids
        assert error_of(model, name) < logit_limit(device)
        assert model.generate(text_of(name), greedy(), images=PICTURES).token_ids == answer


@pytest.mark.parametrize("name", NAMES)
def test_fixture_on_the_cpu(cpu, name):
    check(PICTURED / name, name, cpu)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_fixture_without_avx2(portable, name):
    check(PICTURED / name, name, portable)


ON_CUDA = {"gemma3": pytest.mark.slow, "qwen3.5": pytest.mark.slow}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=ON_CUDA.get(name, pytest.mark.sweep)) for name in NAMES]
)
def test_fixture_on_cuda(cuda, name):
    check(PICTURED / name, name, cuda)


@pytest.mark.parametrize("name", ["gemma3", "gemma4", "qwen3.5"])
def test_ids_need_no_tokenizer(cpu, tmp_path, name):
    folder, (ids, _, _) = Pictured.of(name, tmp_path), expected(PICTURED / name)
    (folder / "tokenizer.json").unlink()
    # Qwen3.5's marks are the prompt's own, and Gemma 3's placeholder is its first mark.
    kept = {"gemma3": "317", "gemma4": "319", "qwen3.5": "317 319 318"}[name]
    short = list(map(int, re.sub("317( 319)+ 318", kept, " ".join(map(str, ids))).split()))
    with load(folder, cpu) as model, load(PICTURED / name, cpu) as whole:
        wanted = whole.logits(text_of(name), images=PICTURES)
        assert np.array_equal(model.logits(short, images=PICTURES), wanted)


def test_gemma_3s_published_vocabulary_gets_its_line_breaks_with_no_tokenizer():
    # These are "<start_of_turn>user\n", two pictures, and a word.
    ids = with_margins([105, 2364, 107, 255999, 255999, 506], 255999, 2, None)
    assert ids == [105, 2364, 109, 255999, 110, 255999, 108, 506]


def neutral(name, tensor):
    if name.endswith(("_min", "_max")):
        return np.full_like(tensor, np.inf if name.endswith("max") else -np.inf)
    is_one = tensor.ndim == 1 and not name.endswith("bias") and "mm_soft" not in name
    return np.full_like(tensor, is_one)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "gemma4", "gemma4-both-ways", "qwen3.5"])
def test_each_vector_and_table_of_the_tower_counts(cpu, tmp_path, name):
    folder = Pictured.of(name, tmp_path)
    tensors, kinds = folder.tensors(), {}
    for key, tensor in tensors.items():
        # A key's bias adds the same to all of a query's scores.
        idle = re.search(r"language_model|lm_head|\.head\.|k_proj.bias", key)
        if not idle and (tensor.ndim < 2 or "pos" in key):
            kinds.setdefault(re.sub(r"\.\d+\.", ".", key), []).append(key)
    found = {}
    for kind, keys in kinds.items():
        with load(folder.store(tensors | {k: neutral(k, tensors[k]) for k in keys}), cpu) as model:
            found[kind] = error_of(model, name)
    assert len(found) > 8
    assert {kind: error for kind, error in found.items() if error < WRONG} == {}


def with_attention(stack, **changes):
    def changed(branch):
        attends = isinstance(branch.block, Attention)
        return replace(branch, block=replace(branch.block, **changes)) if attends else branch

    return replace(stack, layers=tuple(tuple(map(changed, layer)) for layer in stack.layers))


def in_spec(**changes):
    return lambda vision: replace(vision, spec=replace(vision.spec, **changes))


def in_tower(change):
    return lambda vision: replace(vision, stack=change(vision.stack))


def swapped(axes):
    return tuple(axis and 3 - axis for axis in axes)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gemma3", in_spec(both_ways=False)),
        ("gemma3", in_tower(lambda s: replace(s, channels_last=True))),
        ("gemma4", in_spec(both_ways=True)),
        ("gemma4", in_spec(filler=None)),
        ("gemma4", in_tower(lambda s: replace(s, axes=swapped(s.axes)))),
        ("gemma4", in_tower(lambda s: with_attention(s, rope=replace(*s.ropes, halves=False)))),
        ("gemma4", in_tower(lambda s: with_attention(s, v_norm=False))),
        ("gemma4-both-ways", in_spec(both_ways=False)),
        ("qwen3.5", in_spec(axes=())),
        ("qwen3.5", in_spec(axes=swapped((0, 1, 2, 0, 1, 2, 0, 0)))),
        ("qwen3.5", in_tower(lambda s: replace(s, axes=swapped(s.axes)))),
    ],
)
def test_each_piece_of_the_arithmetic_counts(cpu, monkeypatch, name, change):
    find = contents.find_vision
    monkeypatch.setattr(contents, "find_vision", lambda *given: change(find(*given)))
    with load(PICTURED / name, cpu) as model:
        assert error_of(model, name) > WRONG


def test_the_full_layers_of_gemma_4_stay_causal(cpu, monkeypatch):
    fit = VisionSpec.fit
    monkeypatch.setattr(VisionSpec, "fit", lambda *a: with_attention(fit(*a), always_causal=False))
    with load(PICTURED / "gemma4-both-ways", cpu) as model:
        assert error_of(model, "gemma4-both-ways") > WRONG


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        ("gemma3", {"v_proj.": 2**20, "out_proj.weight": 2**-20}),
        ("gemma3", {"k_proj.": 2**20, "q_proj.": 2**-20}),
        ("gemma3", dict.fromkeys(["_embedding.", "out_proj.", "fc2."], 2**20)),
        ("gemma4-both-ways", {"up_proj": 2**20, "v_proj": 2**20, "k_proj": 2**20}),
        (
            "gemma4-both-ways",
            dict.fromkeys(["patch_embedder", "post_", "std_bias"], 2**20) | {"std_scale": 2**-20},
        ),
    ],
    ids=["values", "keys", "stream", "products", "stream-4"],
)
@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=pytest.mark.sweep)])
def test_activations_far_past_the_range_of_float16(request, tmp_path, kind, name, factors):
    """The factors cancel, or a norm takes them out."""
    folder, device = Pictured.of(name, tmp_path), request.getfixturevalue(kind)
    tensors = folder.tensors()
    for key in (key for key in tensors if "vision_tower" in key):
        for factor in (factor for part, factor in factors.items() if part in key):
            tensors[key] = (tensors[key].astype("f4") * factor).astype(tensors[key].dtype)
    with load(folder.store(tensors), device) as model:
        assert error_of(model, name) < logit_limit(device)


def as_mlx(name, tensor):
    last = tensor.ndim > 3
    return name.replace("model.visual", "vision_tower"), np.moveaxis(
        tensor, 1, -1
    ) if last else tensor


@pytest.mark.parametrize(
    ("name", "rename", "tower"),
    [
        ("gemma3", lambda n, t: (n.replace("vision_tower", "vision_tower.vision_model"), t), {}),
        ("gemma3", lambda n, t: ("model." + n.replace("model.model", "model"), t), {}),
        ("gemma3", as_mlx, {}),
        (
            "gemma4",
            lambda n, t: (
                n.replace("model.vision", "vision").replace("model.embed_v", "embed_v"),
                t,
            ),
            {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}},
        ),
        ("qwen3.5", as_mlx, {"rope_parameters": None, "deepstack_visual_indexes": []}),
    ],
)
def test_other_spellings(cpu, tmp_path, name, rename, tower):
    folder = Pictured.of(name, tmp_path).tower(**tower)
    check(folder.store(dict(rename(*item) for item in folder.tensors().items())), name, cpu)


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        (VisionSpec("gemma4", 16, 3, 280, 280, 0), {}),
        (VisionSpec("qwen3_5", 16, 2, 4096, 4096, 0), {"min_pixels": 65536, "max_pixels": 1 << 24}),
    ],
    ids=["gemma4", "qwen3_5"],
)
def test_sizes_under_the_published_settings(tmp_path, spec, settings):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    tiler = TILERS[spec.family](Folder(tmp_path), spec)
    sizes = json.loads((PICTURED / "sizes.json").read_text())
    tiler.tile = list

    def resized(size):
        return tiler.cut(SimpleNamespace(size=size, resize=lambda to, _: to))[0][0]

    assert list(map(resized, sizes["given"])) == sizes[spec.family]
    # Past the tower's limits, a picture is scaled down or squeezed.
    assert spec.grid((3, *resized((80_000_000, 1))[::-1])) == (1, spec.tile_tokens)
    rows, columns = spec.grid((3, *resized((4032, 3024))[::-1]))
    assert rows * columns > 0.9 * spec.tile_tokens
    assert columns / rows == pytest.approx(4 / 3, rel=0.05)


@pytest.mark.parametrize("name", ["gemma3", "gemma4", "qwen3.5"])
def test_any_proportions(cpu, name):
    with load(PICTURED / name, cpu) as model:
        for size in (1, 1), (5000, 1), (2, 900), (400, 401):
            assert len(model.chat(asking(noise(*size)), greedy(2)).token_ids) == 2


def test_plain_pictures_of_other_shapes_are_told_apart(cpu):
    with load(PICTURED / "qwen3.5", cpu) as model:
        wide, tall = (asking(Image.new("RGB", size, "red")) for size in [(64, 32), (32, 64)])
        model.chat(wide, greedy(1))
        assert model.chat(tall, greedy(1)).cached_tokens == 0


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("gemma3", lambda f: f.processor(do_pan_and_scan=True), "do_pan_and_scan is True"),
        ("gemma3", lambda f: f.processor(size={"shortest_edge": 56}), "size is"),
        ("gemma3", lambda f: f.processor(size={"height": 56, "width": 9}), "tiles of 9"),
        ("gemma3", lambda f: f.configure(mm_tokens_per_image=50), "mm_tokens_per_image is 50"),
        ("gemma3", lambda f: f.configure(image_token_index=320), "image_token_index is 320"),
        ("gemma3", lambda f: f.tower(attn_logit_softcapping=50), "attn_logit_softcapping"),
        ("gemma4", lambda f: f.processor(patch_size=16), "patch_size is 16"),
        ("gemma4", lambda f: f.processor(do_resize=False), "do_resize"),
        ("gemma4", lambda f: f.processor(max_soft_tokens="many"), "max_soft_tokens"),
        ("gemma4", lambda f: f.tower(use_clipped_linears=False), "would have no part"),
        ("gemma4", lambda f: f.tower(hidden_activation="silu"), "silu"),
        ("gemma4", lambda f: f.tower(rope_parameters={"rope_type": "yarn"}), "yarn"),
        ("qwen3.5", lambda f: f.tower(deepstack_visual_indexes=[1]), "deepstack_visual_indexes"),
        ("qwen3.5", lambda f: f.processor(merge_size=3), "merge_size is 3"),
        ("qwen3.5", lambda f: f.write("processor_config.json", {}), "preprocessor_config.json"),
        ("qwen3.5", lambda f: f.replace({"model.visual.pos_embed.weight": None}), "pos_embed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_lacking_is_named_and_text_still_runs(cpu, tmp_path, name, damage, words):
    with load(PICTURED / name, cpu) as model:
        wanted = model.generate("Hello", greedy(3))
    with load(damage(Pictured.of(name, tmp_path)), cpu) as model:
        assert model.generate("Hello", greedy(3)) == wanted
        with pytest.raises(
            (errors.UnsupportedVisionContract, errors.InvalidVisionKernel), match=words
        ):
            model.chat(asking(noise(8, 8)))
