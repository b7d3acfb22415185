"""MLX: `weight` holds codes in 32-bit words, beside `scales` and, if it is affine, `biases`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidNvFp4, InvalidQuantizedGemv, MalformedFile

from ..checkpoint.config import Config
from ..checkpoint.files import malformed
from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS, numpy_dtype
from .bits import pack
from .layouts import AFFINE_BITS, Affine, Fp4, HostMatrix, Layout, MxFp4
from .mxfp4 import StoredMxFp4
from .nvfp4 import StoredFp4
from .rounding import Floats, Inputs, nearest_codes, search_scales
from .stored import Encoder, Format, Shape, StoredMatrix, flat, shaped, unsupported


class Mlx(Format):
    def __init__(self, config: Config) -> None:
        self._path = config.path
        self._settings: Config | None = None
        common = config.section("quantization_config")
        if "quantization" in config or ("bits" in common and "quant_method" not in common):
            self._settings = config.section("quantization") if "quantization" in config else common
            self.declared = self._layout(self._settings)
            self.declared.check(self._settings.name("bits").removesuffix(".bits"), 128)

    def _layout(self, settings: Config, dtype: str = "BF16") -> Layout:
        mode = settings.text("mode", "affine")
        if mode == "nvfp4":
            if settings.integer("group_size", 16) != 16 or settings.integer("bits", 4) != 4:
                raise InvalidNvFp4.OtherLayout(str(self._path))
            return Fp4()
        if mode == "mxfp4":
            return MxFp4()
        if mode != "affine":
            raise unsupported(settings, "mode")
        return Affine(settings.integer("bits", 4), settings.integer("group_size", 64), dtype=dtype)

    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        scaled = f"{module}.scales" in tensors
        if not (scaled or (self.declared and tensors.dtype(f"{module}.weight") == "U32")):
            return None
        if self._settings is None:
            raise malformed(self._path, MalformedFile.NoQuantization(module), "quantization")
        own = isinstance(self._settings.get(module), dict)
        settings = self._settings.section(module) if own else self._settings
        self._layout(settings).check(module, shape[-1])
        if settings.get("mode") == "nvfp4" and not scaled:
            raise InvalidNvFp4.NoScales(module, f"{module}.scales")
        scales = tensors.take(f"{module}.scales")
        layout = self._layout(settings, scales.dtype)
        groups = shape[-1] // layout.group
        codes = tensors.take(f"{module}.weight").expect("U32")
        shaped(codes, shape, shape[-1] * layout.bits // 32)
        if layout == Fp4():
            shaped(scales.expect("U8", "F8_E4M3"), shape, groups)
            return StoredFp4(module, layout, *flat(shape), codes, scales)
        if layout == MxFp4():
            shaped(scales.expect("U8"), shape, groups)
            return StoredMxFp4(module, layout, *flat(shape), codes, scales)
        shaped(scales.expect(*FLOATS), shape, groups)
        biases = shaped(tensors.take(f"{module}.biases").expect(scales.dtype), shape, groups)
        return StoredMatrix(module, layout, *flat(shape), codes, scales, biases)


class MlxEncoder(Encoder):
    library = "mlx"
    packs_tables = experts_in_banks = True

    def __init__(self, bits: int, group: int) -> None:
        self.layout = Affine(bits, group)

    def widened(self, extra_bits: int) -> Layout:
        enough = (bits for bits in AFFINE_BITS if bits >= self.layout.bits + extra_bits)
        return Affine(next(enough, AFFINE_BITS[-1]), self.layout.group)

    def refusal(
        self,
    ) -> Exception:
        return InvalidQuantizedGemv.NothingToPack(self.layout.group)

    def tensors(self, shape: Shape, dtype: str, layout: Layout) -> dict[str, tuple[str, Shape]]:
        *rows, cols = shape
        scales = dtype, (*rows, cols // layout.group)
        codes = "U32", (*rows, cols * layout.bits // 32)
        return {"weight": codes, "scales": scales, "biases": scales}

    def start(self, fused: Iterable[Floats]) -> dict[str, NDArray[Any]]:
        return {}

    def encode(
        self, rows: Floats, dtype: str, layout: Layout, inputs: Inputs | None
    ) -> dict[str, Any]:
        packed = quantize_affine(rows, Affine(layout.bits, layout.group, dtype=dtype), inputs)
        return {"weight": packed.codes, "scales": packed.scales, "biases": packed.biases}

    def config(
        self, read: Callable[..., dict[str, Any]], dense: list[str], layouts: dict[str, Layout]
    ) -> dict[str, Any]:
        def spelt(layout: Layout) -> dict[str, Any]:
            return {"group_size": layout.group, "bits": layout.bits, "mode": "affine"}

        settings = spelt(self.layout)
        settings |= {module: spelt(own) for module, own in layouts.items() if own != self.layout}
        both = dict.fromkeys(("quantization", "quantization_config"), settings)
        return read(older_spellings=True) | both


def quantize_affine(rows: Floats, layout: Affine, inputs: Inputs | None = None) -> HostMatrix:
    importance = inputs.importance if inputs else np.ones(rows.shape[1], np.float32)
    scales, biases = search_scales(rows, layout, importance)

    def nearest(values: Floats, column: int) -> Floats:
        scale, bias = scales[:, column // layout.group], biases[:, column // layout.group]
        return nearest_codes(values, scale, bias, layout.bits) * scale + bias

    groups = (inputs.compensate(rows, nearest) if inputs else rows).reshape(*scales.shape, -1)
    codes = nearest_codes(groups, scales[..., None], biases[..., None], layout.bits)
    words = pack(codes.astype(np.uint8).reshape(rows.shape), layout.bits).view("<u4")
    stored_scales, stored_biases = (
        x.astype(numpy_dtype(layout.dtype), "C") for x in (scales, biases)
    )
    return HostMatrix(words, stored_scales, stored_biases)
