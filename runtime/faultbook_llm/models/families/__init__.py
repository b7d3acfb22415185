"""Each `model_type` that runs, and the function that makes a stack of its config."""

from collections.abc import Callable

from ...checkpoint.recipe import Recipe
from ..config import StackConfig
from ..decoder import Decoder
from ..encoder import Encoder
from . import (
    bert,
    gemma,
    glm4_moe,
    gpt_oss,
    granite,
    lfm2,
    llama,
    nemotron_h,
    phi3,
    qwen,
    qwen3_5,
    smollm3,
)

FAMILIES: dict[str, Callable[[StackConfig], Decoder]] = {
    "llama": llama.llama,
    "mistral": llama.mistral,
    "mixtral": llama.mixtral,
    "qwen2": qwen.qwen2,
    "qwen3": qwen.qwen3,
    "qwen3_moe": qwen.qwen3_moe,
    "qwen3_5_text": qwen3_5.dense,
    "qwen3_5_moe_text": qwen3_5.moe,
    "gemma3_text": gemma.gemma3,
    "gemma4_text": gemma.gemma4,
    "granite": granite.dense,
    "granitemoe": granite.moe,
    "granitemoehybrid": granite.hybrid,
    "gpt_oss": gpt_oss.gpt_oss,
    "phi3": phi3.phi3,
    "smollm3": smollm3.smollm3,
    "ministral3": llama.ministral3,
    "gemma4_unified_text": gemma.gemma4_unified,
    "qwen3_next": qwen3_5.qwen3_next,
    "glm4_moe": glm4_moe.glm4_moe,
    "nemotron_h": nemotron_h.nemotron_h,
    "lfm2": lfm2.lfm2,
}
ENCODERS: dict[str, Callable[[StackConfig, Recipe], Encoder]] = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), bert.bert),
    "qwen3": qwen.qwen3_embedder,
}
