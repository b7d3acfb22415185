"""A stack's config, with the keys that all of its blocks share."""

from functools import cached_property

from faultbook_errors import InvalidValue, UnsupportedDecoderLayer, UnsupportedGatedActivation

from ..checkpoint.config import Config
from ..kernels.arguments import Activation
from ..ops.rows import check_epsilon
from .problems import Problems

MAX_LAYERS = 4096
FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
_OLDER_TYPES = {"attention": FULL, "mamba": LINEAR}

ACTIVATIONS = {
    "silu": Activation.SILU,
    "swish": Activation.SILU,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELU_TANH,
    "gelu_fast": Activation.GELU_TANH,
    "gelu_pytorch_tanh": Activation.GELU_TANH,
}


class StackConfig(Config):
    """A fault that need not stop the reading goes to `problems`, so that all are listed."""

    def __init__(self, whole: Config, problems: Problems) -> None:
        inner = whole.section("text_config") if "text_config" in whole else whole
        super().__init__(inner.values, inner.path, inner.name(""))
        self._read |= inner._read
        self.whole, self.problems = whole, problems
        # Some families store each norm's weights as their difference from one.
        self.norm_offset = 0.0
        self.epsilon_key = "rms_norm_eps"

    def assume(self, **defaults: object) -> None:
        """What transformers takes for keys that the config leaves out."""
        self.values = {**defaults, **self.values}

    def skip(self, *prefixes: str) -> None:
        """Keys that are known, even where the rest of the config leaves them without effect."""
        self._read.update(key for key in self.values if key.startswith(prefixes))

    def optional(self, key: str) -> int | None:
        return self.integer(key) if key in self else None

    def require(self, key: str, *values: object) -> None:
        """Refuse any other value of a key that is there."""
        if key in self and self.get(key) not in values:
            self.problems.add(UnsupportedDecoderLayer.Setting(self.name(key), repr(self.get(key))))

    @cached_property
    def hidden(self) -> int:
        return self.integer("hidden_size")

    @cached_property
    def layers(self) -> int:
        if self.integer("num_hidden_layers") > MAX_LAYERS:
            raise self.invalid("num_hidden_layers", InvalidValue.Range, 1, MAX_LAYERS)
        return self.integer("num_hidden_layers")

    @cached_property
    def epsilon(self) -> float:
        epsilon = self.number(self.epsilon_key, 1e-6, positive=False)
        with self.problems.collect():
            check_epsilon(epsilon)
        return epsilon

    def activation(self, key: str = "hidden_act") -> Activation:
        if (name := self.text(key, "silu")) not in ACTIVATIONS:
            self.problems.add(UnsupportedGatedActivation(name))
        return ACTIVATIONS.get(name, Activation.SILU)

    def every(self, period: int, usual: str, last: str = FULL) -> list[str]:
        """Layer types that come in runs of `period`."""
        return [usual if (i + 1) % period else last for i in range(self.layers)]

    def layer_types(self, usual: list[str], *known: str) -> list[str]:
        """The config's list, or else the usual one. Full attention is always known."""
        types: list[str] = self.items("layer_types", str) or usual
        if len(types) != self.layers:
            raise self.invalid("layer_types", InvalidValue.Length, self.layers)
        for kind in dict.fromkeys(types):
            if _OLDER_TYPES.get(kind, kind) not in (FULL, *known):
                self.problems.add(UnsupportedDecoderLayer.LayerType(kind))
        return [_OLDER_TYPES.get(kind, kind) for kind in types]
