"""Reads RoPE settings, as transformers 4 or 5 spells them, and works out their frequencies."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import UnsupportedDecoderLayer

from ..checkpoint.config import Config

Frequencies = NDArray[np.float64]

# Published configs have these, and transformers ignores them.
_IGNORED = ("finetuned", "attn_factor")


@dataclass(frozen=True)
class Rope:
    kind: str
    theta: float
    # Radians per position, for each pair of a head.
    frequencies: tuple[float, ...]
    magnitude: float = 1.0
    # The context that the scaling was made for, where it says.
    context: int = 0


def read_rope(config: Config, head_size: int, layer_type: str, *, local_base: bool) -> Rope:
    """With `local_base`, sliding layers have a base of their own and no scaling, as in Gemma."""
    settings, legacy = config.section("rope_parameters"), config.section("rope_scaling")
    theta = config.number("rope_theta", 10_000.0)
    if local_base:
        local_theta = config.number("rope_local_base_freq", 10_000.0)
        if layer_type == "sliding_attention":
            theta, legacy = local_theta, Config({}, config.path)
    if "full_attention" in settings or "sliding_attention" in settings:
        settings = settings.section(layer_type)
    elif local_base and layer_type == "sliding_attention":
        settings = Config({}, config.path)
    if legacy.values:
        theta, settings = settings.number("rope_theta", theta), legacy
    theta = settings.number("rope_theta", theta)
    kind = settings.text("rope_type", settings.text("type", "default"))
    if theta <= 1:
        raise (settings if "rope_theta" in settings else config).invalid("rope_theta", "above 1")

    plain = theta ** -(np.arange(0, head_size, 2) / head_size)
    longest = config.integer("max_position_embeddings", 2048)
    original = config.integer(
        "original_max_position_embeddings",
        settings.integer("original_max_position_embeddings", longest),
    )
    magnitude, context = 1.0, 0
    if kind == "default":
        frequencies = plain
    elif kind == "linear":
        frequencies = plain / settings.number("factor")
    elif kind == "llama3":
        frequencies = _llama3(settings, plain, original)
    elif kind == "yarn":
        factor = settings.number("factor", longest / original)
        frequencies = _yarn(settings, plain, theta, factor, original)
        magnitude = _yarn_magnitude(settings, factor)
        context = min(int(factor * original), 1 << 30)
    else:
        raise UnsupportedDecoderLayer.RopeKind(settings.name("rope_type"), kind)
    for key, value in settings.unread().items():
        if key not in _IGNORED and not (key.endswith("factor") and value == 1):
            raise UnsupportedDecoderLayer.RopeSetting(kind, settings.name(key), str(value))
    return Rope(kind, theta, tuple(frequencies.tolist()), magnitude, context)


def _llama3(settings: Config, plain: Frequencies, original: int) -> Frequencies:
    """Pairs that turn often within the original context stay; slow ones are stretched."""
    low, high = settings.number("low_freq_factor"), settings.number("high_freq_factor")
    if high < low:
        raise settings.invalid("high_freq_factor", "at least low_freq_factor")
    kept = np.clip((original * plain / (2 * math.pi) - low) / max(high - low, 1e-9), 0, 1)
    return plain * (kept + (1 - kept) / settings.number("factor"))


def _yarn(
    settings: Config, plain: Frequencies, theta: float, factor: float, original: int
) -> Frequencies:
    def pair_that_turns(times: float) -> float:
        return len(plain) * math.log(original / (times * 2 * math.pi)) / math.log(theta)

    first = pair_that_turns(settings.number("beta_fast", 32.0))
    last = pair_that_turns(settings.number("beta_slow", 1.0))
    if settings.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * len(plain) - 1)
    stretched = np.clip((np.arange(len(plain)) - first) / (last - first or 0.001), 0, 1)
    return np.asarray(plain * (1 - stretched + stretched / factor))


def _yarn_magnitude(settings: Config, factor: float) -> float:
    def growth(weight: float) -> float:
        return 1 + 0.1 * abs(weight) * math.log(max(factor, 1))

    own, shared = (settings.number(k, 0.0, positive=False) for k in ("mscale", "mscale_all_dim"))
    default = growth(own) / growth(shared) if own and shared else growth(1)
    return settings.number("attention_factor", default)
