"""Reads RoPE settings, as transformers 4 or 5 spells them, and works out their frequencies."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidValue, UnsupportedDecoderLayer

from ...checkpoint.config import Config
from ..config import FULL, SLIDING

Frequencies = NDArray[np.float64]

# Published configs have these, and transformers ignores them.
_IGNORED = ("finetuned", "attn_factor")
_PARTIAL, _ORIGINAL = "partial_rotary_factor", "original_max_position_embeddings"


class Dialect(NamedTuple):
    """How a family's reading of the settings differs from Llama's."""

    # Whether `partial_rotary_factor` leaves the end of a head unturned.
    partial: bool = False
    # The base of sliding layers, which then have no scaling either.
    local_theta: float | None = None
    # Other names for long RoPE.
    long_names: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


LLAMA = Dialect()


@dataclass(frozen=True)
class Rope:
    kind: str
    theta: float
    # Radians per position, for each pair that turns. Long RoPE has a second row.
    frequencies: tuple[tuple[float, ...], ...]
    magnitude: float = 1.0
    # The context that the scaling was made for, where it says.
    context: int = 0
    # A longer sequence takes the second row, for all of its tokens.
    short_context: int = 0
    # Whether each half of a head has its own pairs.
    halves: bool = False

    @classmethod
    def axial(cls, theta: float, head_size: int, halves: bool = False) -> "Rope":
        """For patches. Half of the pairs turn by one axis, and half by the other."""
        each = theta ** -(np.arange(0, head_size, 4) / head_size)
        return cls("axial", theta, (tuple(each.tolist()) * 2,), halves=halves)

    @classmethod
    def read(cls, config: Config, head_size: int, layer_type: str, dialect: Dialect) -> "Rope":
        settings, theta = _settings(config, layer_type, dialect)
        kind = settings.text("rope_type", settings.text("type", "default"))
        kind = "longrope" if kind in dialect.long_names else kind
        turned = head_size
        if dialect.partial or kind == "proportional":
            share = settings.number(_PARTIAL, config.number(_PARTIAL, 1.0))
            if not 2 <= (turned := int(head_size * share)) <= head_size:
                raise (settings if _PARTIAL in settings else config).invalid(
                    _PARTIAL, InvalidValue.Share
                )
        plain = theta ** -(np.arange(0, turned - turned % 2, 2) / turned)
        longest = config.integer("max_position_embeddings", 2048)
        original = config.integer(_ORIGINAL, settings.integer(_ORIGINAL, longest))
        magnitude, context, short_context = 1.0, 0, 0
        if kind == "default":
            rows = [plain]
        elif kind == "linear":
            rows = [plain / settings.number("factor")]
        elif kind == "llama3":
            rows = [_llama3(settings, plain, original)]
        elif kind == "yarn":
            factor = settings.number("factor", longest / original)
            rows = [_yarn(settings, plain, theta, factor, original)]
            magnitude = _yarn_magnitude(settings, factor)
            context = min(int(factor * original), 1 << 30)
        elif kind == "proportional":
            # Pairs are half a head apart, as usual, but the later ones have a frequency of zero.
            whole = theta ** -(np.arange(0, head_size, 2) / head_size)
            rows = [whole * (np.arange(len(whole)) < len(plain)) / settings.number("factor", 1.0)]
        elif kind == "longrope":
            rows = [
                plain / _divisors(settings, f"{x}_factor", len(plain)) for x in ("short", "long")
            ]
            factor = max(settings.number("factor", longest / original), 1)
            usual = math.sqrt(1 + math.log(factor) / math.log(max(original, 2)))
            magnitude = settings.number("attention_factor", usual)
            short_context = 0 if np.array_equal(rows[0], rows[1]) else original
        else:
            raise UnsupportedDecoderLayer.RopeKind(settings.name("rope_type"), kind)
        for key, value in settings.unread().items():
            if key not in _IGNORED + dialect.ignored and not (
                key.endswith("factor") and value == 1
            ):
                raise UnsupportedDecoderLayer.RopeSetting(kind, settings.name(key), str(value))
        frequencies = tuple(tuple(row.tolist()) for row in rows)
        return cls(kind, theta, frequencies, magnitude, context, short_context)


def _settings(config: Config, layer_type: str, dialect: Dialect) -> tuple[Config, float]:
    """The section that applies to this type of layer, and its base."""
    settings, legacy = config.section("rope_parameters"), config.section("rope_scaling")
    theta, none = config.number("rope_theta", 10_000.0), Config({}, config.path)
    by_type = FULL in settings or SLIDING in settings
    if dialect.local_theta and layer_type == SLIDING:
        theta, legacy, settings = dialect.local_theta, none, settings if by_type else none
    if by_type:
        settings = settings.section(layer_type)
    if legacy.values:
        theta, settings = settings.number("rope_theta", theta), legacy
    theta = settings.number("rope_theta", theta)
    if theta <= 1:
        raise (settings if "rope_theta" in settings else config).invalid(
            "rope_theta", InvalidValue.Above, 1
        )
    return settings, theta


def _divisors(settings: Config, key: str, pairs: int) -> Frequencies:
    values = settings.get(key)
    numbers = isinstance(values, list) and all(type(value) in (int, float) for value in values)
    if not (numbers and len(values) == pairs and all(1e-30 < value < 1e38 for value in values)):
        raise settings.invalid(key, InvalidValue.PositiveList, pairs)
    return np.array(values, np.float64)


def _llama3(settings: Config, plain: Frequencies, original: int) -> Frequencies:
    """Pairs that turn often within the original context stay; slow ones are stretched."""
    low, high = settings.number("low_freq_factor"), settings.number("high_freq_factor")
    if high < low:
        raise settings.invalid("high_freq_factor", InvalidValue.AtLeast, "low_freq_factor")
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
