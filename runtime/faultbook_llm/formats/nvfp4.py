"""NVFP4 as ModelOpt and compressed-tensors store it: codes, block scales and a global scale."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidNvFp4, InvalidQuantizedTensor

from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS, Tensor, numpy_dtype
from ..device.buffer import as_dtype
from .layouts import Fp4, HostMatrix, Layout
from .rounding import Floats, Inputs
from .stored import Encoder, Format, Shape, StoredMatrix, flat, shaped

_E4M3_MAX, _FP4_MAX = 448.0, 6.0
_PACKED = "nvfp4-pack-quantized"


@dataclass(frozen=True)
class StoredFp4(StoredMatrix):
    global_scale: Tensor | None = None
    # compressed-tensors divides by the global scale, where ModelOpt multiplies.
    divides: bool = False

    def map(self) -> HostMatrix:
        host = super().map()
        if self.scales and np.asarray(host.scales).max(initial=0) >= 0x7F:
            raise self.scales.blame(InvalidNvFp4.BadScale(self.name))
        if self.global_scale is None:
            return host
        value = float(self.global_scale.map().reshape(-1)[0])
        if not (0 < value < np.inf or (value == 0 and not self.divides)):
            raise self.global_scale.blame(InvalidNvFp4.BadGlobalScale(self.name, value))
        return replace(host, global_scale=1 / value if self.divides else value)


class NvFp4(Format):
    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        if divides := f"{module}.weight_packed" in tensors:
            weight, whole = f"{module}.weight_packed", f"{module}.weight_global_scale"
        else:
            weight, whole = f"{module}.weight", f"{module}.weight_scale_2"
            if not (whole in tensors or tensors.dtype(weight) == "U8"):
                return None
        Fp4().check(module, shape[-1])
        codes = tensors.take(weight).expect("U8")
        for needed in (f"{module}.weight_scale", whole):
            if needed not in tensors:
                raise codes.blame(InvalidNvFp4.NoScales(module, needed))
        scales = tensors.take(f"{module}.weight_scale").expect("F8_E4M3")
        global_scale = tensors.take(whole).expect(*FLOATS)
        if math.prod(global_scale.shape) != 1:
            raise global_scale.blame(InvalidQuantizedTensor(whole, (1,), global_scale.shape))
        shaped(codes, shape, shape[-1] // 2)
        shaped(scales, shape, shape[-1] // 16)
        return StoredFp4(module, Fp4(), *flat(shape), codes, scales, None, global_scale, divides)


class NvFp4Encoder(Encoder):
    """As compressed-tensors writes it."""

    layout = Fp4()
    library = "pt"
    packs_tables = experts_in_banks = False
    _divisor = 1.0

    def refusal(
        self,
    ) -> Exception:
        return InvalidNvFp4.NothingToPack(self.layout.group)

    def tensors(self, shape: Shape, dtype: str, layout: Layout) -> dict[str, tuple[str, Shape]]:
        *rows, cols = shape
        return {
            "weight_packed": ("U8", (*rows, cols // 2)),
            "weight_scale": ("F8_E4M3", (*rows, cols // 16)),
            "weight_global_scale": ("F32", (1,)),
        }

    def start(self, fused: Iterable[Floats]) -> dict[str, NDArray[Any]]:
        self._divisor = nvfp4_divisor(max(float(np.abs(rows).max()) for rows in fused))
        return {"weight_global_scale": np.array([self._divisor], np.float32)}

    def encode(
        self, rows: Floats, dtype: str, layout: Layout, inputs: Inputs | None
    ) -> dict[str, Any]:
        packed = quantize_nvfp4(rows, self._divisor, inputs)
        return {"weight_packed": packed.codes, "weight_scale": packed.scales}

    def config(
        self, read: Callable[..., dict[str, Any]], dense: list[str], layouts: dict[str, Layout]
    ) -> dict[str, Any]:
        weights = {
            "num_bits": 4,
            "type": "float",
            "strategy": "tensor_group",
            "group_size": 16,
            "symmetric": True,
            "dynamic": False,
            "scale_dtype": "torch.float8_e4m3fn",
        }
        group = {"targets": ["Linear"], "format": _PACKED, "weights": weights}
        settings = {
            "quant_method": "compressed-tensors",
            "format": _PACKED,
            "quantization_status": "compressed",
            "config_groups": {"group_0": group},
            "ignore": sorted({"lm_head", *dense}),
        }
        return read(older_spellings=False) | {"quantization_config": settings}


def nvfp4_divisor(largest: float) -> float:
    """The global scale that gives the largest weight the largest code and block scale."""
    return float(np.float32(min(_E4M3_MAX * _FP4_MAX / largest, 1e30))) if largest else 1.0


def quantize_nvfp4(rows: Floats, divisor: float, inputs: Inputs | None = None) -> HostMatrix:
    blocks = rows.reshape(len(rows), -1, 16) * np.float32(divisor)
    wanted = np.minimum(np.abs(blocks).max(-1, keepdims=True) / _FP4_MAX, _E4M3_MAX)
    # Never zero, so that readers may divide by it.
    scales = np.maximum(wanted, 2.0**-9).astype(numpy_dtype("F8_E4M3"))
    steps = scales.astype(np.float32)

    def levels(values: Floats, step: Floats) -> NDArray[Any]:
        return (values / step).clip(-_FP4_MAX, _FP4_MAX).astype(as_dtype("float4_e2m1fn"))

    def nearest(values: Floats, column: int) -> Floats:
        step = steps[:, column // 16, 0]
        return np.asarray(levels(values, step).astype(np.float32) * step)

    if inputs:
        blocks = inputs.compensate(blocks.reshape(rows.shape), nearest).reshape(blocks.shape)
    codes = levels(blocks, steps).view(np.uint8).reshape(rows.shape)
    return HostMatrix(codes[:, ::2] | codes[:, 1::2] << 4, scales[..., 0], None, 1 / divisor)
