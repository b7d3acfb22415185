"""Reads a `quantization_config`, and refuses by name what no format can honour.

It only says what most matrices will be. Their tensors settle the format of each.
"""

from collections.abc import Callable

from faultbook_errors import InvalidValue

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from .layouts import AFFINE_BITS, Affine, Fp4, Fp8, Layout, MxFp4
from .stored import unsupported

GPTQ_BITS = (2, 3, 4, 8)


def declared_layout(config: Config, container: Container) -> Layout | None:
    settings = config.section("quantization_config")
    method = str(settings.get("quant_method"))
    if method in _METHODS:
        return _METHODS[method](settings)
    if method.startswith("modelopt") and "quant_algo" in settings:
        return _modelopt(settings)
    apart = container.document("hf_quant_config.json")
    return _modelopt(apart.section("quantization")) if apart.values else None


def block_size(settings: Config) -> tuple[int, int]:
    """The rows and columns that share a scale, in a matrix that is scaled by blocks."""
    groups = settings.section("config_groups")
    places = [
        (groups.section(name).section("weights"), "block_structure") for name in groups.values
    ]
    for section, key in [(settings, "weight_block_size"), *places]:
        if sizes := section.items(key, int):
            if len(sizes) != 2 or min(sizes) < 1:
                raise section.invalid(key, InvalidValue.PositiveList, 2)
            return sizes[0], sizes[1]
    return 128, 128


def _require(settings: Config, key: str, *supported: object) -> None:
    value = settings.get(key)
    if (value.lower() if isinstance(value, str) else value) not in supported:
        raise unsupported(settings, key)


def _fp8(settings: Config) -> Layout:
    _require(settings, "fmt", None, "e4m3")
    return Fp8()


def _modelopt(settings: Config) -> Layout:
    layers = settings.section("quantized_layers")
    if str(settings.get("quant_algo")).lower() == "mixed_precision" and layers.values:
        layouts = (_modelopt(layers.section(name)) for name in layers.values)
        return min(layouts, key=lambda layout: layout.bits)
    fp4 = "nvfp4", "w4a16_nvfp4"
    _require(settings, "quant_algo", *fp4, "fp8", "fp8_per_channel_per_token", "fp8_pb_wo")
    return Fp4() if settings.text("quant_algo").lower() in fp4 else Fp8()


def _awq(settings: Config) -> Layout:
    for key in "version", "format", "checkpoint_format":
        _require(settings, key, None, "gemm")
    _require(settings, "bits", None, 4)
    _require(settings, "zero_point", None, True)
    return Affine(4, 128)


def _gptq(settings: Config) -> Layout:
    for key in "format", "checkpoint_format":
        _require(settings, key, None, "gptq", "gptq_v2")
    _require(settings, "bits", *GPTQ_BITS)
    _require(settings, "pack_dtype", None, "int32")
    _require(settings, "is_marlin_format", None, False)
    _require(settings, "rotation", None)
    return Affine(settings.integer("bits"), 128)


def _compressed_tensors(settings: Config) -> Layout:
    _require(settings, "transform_config", None, {})
    _require(settings.section("sparsity_config"), "format", None, "dense")
    groups = settings.section("config_groups")
    layouts: list[Layout] = []
    for group in list(map(groups.section, groups.values)) or [groups]:
        named, weights = group if "format" in group else settings, group.section("weights")
        fp4 = {"nvfp4-pack-quantized": Fp4(), "mxfp4-pack-quantized": MxFp4()}
        kinds = (f"{kind}-quantized" for kind in ("pack", "int", "float", "naive"))
        _require(named, "format", *fp4, *kinds)
        if layout := fp4.get(named.text("format")):
            layouts.append(layout)
        elif weights.get("type") == "float":
            _require(weights, "num_bits", 8)
            layouts.append(Fp8())
        else:
            _require(weights, "num_bits", *AFFINE_BITS)
            layouts.append(Affine(weights.integer("num_bits"), 128, symmetric=True))
    return min(layouts, key=lambda layout: layout.bits)


_METHODS: dict[str, Callable[[Config], Layout]] = {
    "fp8": _fp8,
    "fbgemm_fp8": _fp8,
    "mxfp4": lambda settings: MxFp4(),
    "awq": _awq,
    "gptq": _gptq,
    "compressed-tensors": _compressed_tensors,
}
