"""Write tiny random-weight models that take pictures, and what transformers makes of a prompt.

Usage: python make_picture_fixtures.py [CASE ...]
"""

import itertools
import json
import shutil
import sys
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForImageTextToText

from make_fixtures import GEMMA3, GEMMA4, QWEN3_5, QWEN3_5_MOE, SMALL, Config, greedy, rope

ROOT = Path(__file__).parent / "pictures"
LIBRARIES = ("torch", "torchvision", "transformers", "pillow")
PICTURES = {"wide.png": (131, 47), "tall.png": (19, 33)}
# Line breaks stand beside the pictures, since Gemma 3's processor adds its own to them.
PROMPT = "<s>Look:\n{0}\nand then{0}What differs between the two of them?"
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}:"
    "{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ part.text if part.type == 'text' else 'PLACE' }}{% endfor %}"
    "{% endif %}</s>{% endfor %}{% if add_generation_prompt %}<s>a:{% endif %}"
)
PLACES = {
    "gemma3": "<start_of_image>",
    "gemma4": "<|image|>",
    "qwen3_5": "<|vision_start|><|image_pad|><|vision_end|>",
}
# The tokens before a picture, of it and after it.
MARKS = {
    "gemma3": ("<start_of_image>", "<image_soft_token>", "<end_of_image>"),
    "gemma4": ("<|image>", "<|image|>", "<image|>"),
    "qwen3_5": ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>"),
}
BEFORE, IMAGE, AFTER = 317, 319, 318
TOWER = {"hidden_size": 32, "intermediate_size": 56, "patch_size": 4}
LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2}
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.5, 0.4]}


def gemma4(text: Config, **vision: Any) -> Config:
    own = {"num_key_value_heads": 2, "head_dim": 24, "position_embedding_size": 160}
    return {
        "model_type": "gemma4",
        "boi_token_id": BEFORE,
        "image_token_id": IMAGE,
        "eoi_token_id": AFTER,
        "text_config": GEMMA4 | text,
        "vision_config": TOWER | LAYERS | own | vision,
    }


def qwen(text: Config) -> Config:
    own = {"depth": 2, "num_heads": 2, "out_hidden_size": 64, "num_position_embeddings": 25}
    turning = rope(theta=100.0, partial_rotary_factor=0.5) | {"mrope_section": [4, 2, 2]}
    return {
        "model_type": text["model_type"].removesuffix("_text"),
        "vision_start_token_id": BEFORE,
        "image_token_id": IMAGE,
        "vision_end_token_id": AFTER,
        "text_config": text | {"rope_parameters": turning},
        "vision_config": TOWER | own,
    }


GEMMA3_WHOLE = {
    "model_type": "gemma3",
    "boi_token_index": BEFORE,
    "image_token_index": IMAGE,
    "eoi_token_index": AFTER,
    "mm_tokens_per_image": 49,
    "text_config": GEMMA3 | SMALL,
    "vision_config": TOWER | LAYERS | {"image_size": 56},
}
# As the larger Gemma 4 models are. The smaller ones have bounds, and per-layer inputs.
BOTH_WAYS = {"use_bidirectional_attention": "vision", "hidden_size_per_layer_input": 0}
QWEN_PIXELS = {"patch_size": 4, "size": {"shortest_edge": 1024, "longest_edge": 4096}}
# Each case's config, and the settings of its image processor.
CASES = {
    "gemma3": (GEMMA3_WHOLE, {"size": {"height": 56, "width": 56}} | COLOURS),
    "gemma4": (
        gemma4({}, use_clipped_linears=True, pooling_kernel_size=2),
        {"patch_size": 4, "pooling_kernel_size": 2, "max_soft_tokens": 70},
    ),
    "gemma4-both-ways": (
        gemma4(BOTH_WAYS, standardize=True, num_key_value_heads=1),
        {"patch_size": 4, "max_soft_tokens": 70},
    ),
    "qwen3.5": (qwen(QWEN3_5), QWEN_PIXELS | COLOURS),
    "qwen3.5-moe": (qwen(QWEN3_5_MOE), QWEN_PIXELS),
}


def draw(width: int, height: int) -> Image.Image:
    """Blotches of colour under a little noise."""
    rng = np.random.default_rng(width)
    coarse = Image.fromarray(rng.integers(216, size=(7, 9, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC)).clip(0, 215)
    return Image.fromarray(smooth + rng.integers(40, size=smooth.shape, dtype=np.uint8))


def processor_for(family: str, settings: Config) -> Any:
    before, image, after = MARKS[family]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    others = {f"{x}_token": f"<|{x}|>" for x in ("video", "audio", "boa", "eoa")}
    breaks = ["\n" * n for n in range(2, 7)]
    words = ["<pad>", "<s>", "</s>", *letters, *breaks, *others.values()]
    words += [*(f"w{i}" for i in range(len(words), BEFORE)), before, after, image]
    inner = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_tokens(breaks)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"boi_token": before, "image_token": image, "eoi_token": after}
        | others,
    )
    parts = {"tokenizer": tokenizer, "chat_template": TEMPLATE.replace("PLACE", PLACES[family])}
    if family == "gemma3":
        images = transformers.Gemma3ImageProcessor(**settings)
        return transformers.Gemma3Processor(images, **parts, image_seq_length=49)
    if family == "gemma4":
        return transformers.Gemma4Processor(
            transformers.Gemma4AudioFeatureExtractor(),
            transformers.Gemma4ImageProcessor(**settings),
            video_processor=transformers.Gemma4VideoProcessor(),
            **parts,
        )
    images, videos = (
        transformers.Qwen2VLImageProcessor(**settings),
        transformers.Qwen3VLVideoProcessor(),
    )
    return transformers.Qwen3VLProcessor(images, video_processor=videos, **parts)


def value_for(name: str, noise: torch.Tensor, family: str) -> torch.Tensor:
    """No vector is near its neutral value, and every bound is reached."""
    in_text = "language_model" in name
    offset = float(
        family != "gemma4" and (in_text or "mm_soft" in name) and "attn.norm" not in name
    )
    if name.endswith(("_min", "_max")):
        size = 0.1 if "down_proj" in name else 0.6
        return (size if name.endswith("max") else -size) * (1 + noise.sigmoid())
    if name.endswith("bias"):
        return (6 if "std_" in name else 0.3) * noise
    if name.endswith("language_model.norm.weight"):
        # Mixed signs keep a tied head from predicting its own input token.
        return (2 if family == "gemma4" else 1) * noise - offset
    if name.endswith("A_log"):
        return noise - 2
    if family == "gemma4" and "q_norm" in name:
        # It does not scale its scores.
        return (0.2 if in_text else 0.5) * (1 + 0.3 * noise)
    if noise.ndim == 1:
        return 1 + 0.3 * noise - offset
    if "position_embedding" in name or "pos_embed" in name:
        return 0.7 * noise
    if "embed_tokens" in name or "lm_head" in name:
        return 0.25 * noise
    fan_in = noise[0].numel() if noise.ndim > 3 else noise.shape[-1]
    return (1.4 if "q_proj" in name or "k_proj" in name else 1.0) * noise / fan_in**0.5


def build(config: Config, family: str, seed: int) -> Any:
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(**deepcopy(config)))
    rng = torch.Generator().manual_seed(seed)
    for name, weight in sorted(model.state_dict().items()):
        weight.copy_(value_for(name, torch.randn(weight.shape, generator=rng), family))
    return model.to(torch.bfloat16)


def write(name: str, config: Config, settings: Config) -> None:
    path, family = ROOT / name, config["model_type"].removesuffix("_moe")
    processor, text = processor_for(family, settings), PROMPT.format(PLACES[family])
    pictures = [Image.open(ROOT / file) for file in PICTURES]
    inputs = dict(processor(images=[pictures], text=[text], return_tensors="pt"))
    prompt = inputs.pop("input_ids")[0].tolist()
    kinds = next(key for key in inputs if key.endswith("token_type_ids"))
    del inputs["attention_mask"]

    def run(ids: list[int]) -> torch.Tensor:
        padded = {kinds: torch.nn.functional.pad(inputs[kinds], (0, len(ids) - len(prompt)))}
        return model(input_ids=torch.tensor([ids]), use_cache=False, **inputs | padded).logits[0]

    for seed in itertools.count():
        shutil.rmtree(path, ignore_errors=True)
        build(config, family, seed).save_pretrained(path)
        options = {"dtype": torch.float32, "attn_implementation": "eager"}
        model = AutoModelForImageTextToText.from_pretrained(path, **options)
        if (found := greedy(run, prompt, 0.2)) and max(found[0]) < 312:
            break
    processor.save_pretrained(path)
    if name.endswith("moe"):
        # The published Qwen3.5 models have the older file.
        (path / "processor_config.json").unlink()
        processor.image_processor.save_pretrained(path)
    vocabulary = json.loads((path / "tokenizer.json").read_text())
    (path / "tokenizer.json").write_text(json.dumps(vocabulary) + "\n")
    save_file({"logits": run(prompt).half()}, path / "expected.safetensors")
    expected = {
        "seed": seed,
        "text": text,
        "prompt_ids": prompt,
        "greedy_ids": found[0],
        "min_margin": round(found[1], 4),
        "versions": {library: version(library) for library in LIBRARIES},
    }
    (path / "expected.json").write_text(json.dumps(expected) + "\n")
    print(f"{name}: seed {seed}, margin {found[1]:.3f}, {found[0]}", flush=True)


def write_sizes() -> None:
    """The width and the height that pictures get, by the settings of the published models."""
    from transformers.models.gemma4.image_processing_gemma4 import get_aspect_ratio_preserving_size
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    drawn = np.exp(np.random.default_rng(0).uniform(2.5, 7.6, (60, 2))).astype(int).tolist()
    sizes = [[1, 1], [48, 80], [1920, 1080], [2048, 2048], [15, 3000], [768, 768], *drawn]
    gemma = [get_aspect_ratio_preserving_size(h, w, 16, 2520, 3)[::-1] for w, h in sizes]
    qwen = [smart_resize(h, w, 32, 65536, 16777216)[::-1] for w, h in sizes]
    found = {"given": sizes, "gemma4": gemma, "qwen3_5": qwen}
    (ROOT / "sizes.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    ROOT.mkdir(exist_ok=True)
    for file, size in PICTURES.items():
        draw(*size).save(ROOT / file)
    write_sizes()
    for name in sys.argv[1:] or CASES:
        write(name, *CASES[name])
