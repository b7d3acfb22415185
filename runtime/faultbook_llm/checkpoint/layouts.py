"""Recognizes how each matrix of a checkpoint is stored, and checks its tensors' shapes."""

import math
from pathlib import Path

from faultbook_errors import (
    InvalidLinearWeight,
    InvalidNvFp4,
    InvalidQuantizedTensor,
    MissingCapability,
)

from .config import Config
from .files import malformed
from .shards import Tensors
from .storage import Storage, StoredMatrix
from .tensor import FLOATS, Tensor

_SUPPORTED = "dense, MLX affine or NVFP4 weights"


def _unsupported(config: Config, key: str) -> MissingCapability:
    storage = f"weights with {config.name(key)} = {config.get(key)!r}"
    error = MissingCapability("matrix products", storage, "any shape", _SUPPORTED)
    error.add_note(f"the setting is in {config.path}")
    error.add_note("`faultbook-llm quantize` can pack the model's dense version")
    return error


class Quantization:
    """What a config says about storage. The tensors then say which matrices it applies to."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._path = config.path
        self._mlx: Config | None = None
        self.default: Storage | None = None
        settings = config.section("quantization_config")
        if "quantization" in config or ("bits" in settings and "quant_method" not in settings):
            self._mlx = config.section("quantization") if "quantization" in config else settings
            self.default = self._mlx_storage(self._mlx)
            self.default.check(self._mlx.name("bits").removesuffix(".bits"), 128)
        elif settings.get("quant_method") == "compressed-tensors":
            self._check_compressed_tensors(settings)
        elif str(settings.get("quant_method")).startswith("modelopt") and "quant_algo" in settings:
            self._check_modelopt(settings)
        elif (folder / "hf_quant_config.json").exists():
            self._check_modelopt(
                Config.read(folder / "hf_quant_config.json").section("quantization")
            )
        elif settings.values:
            raise _unsupported(settings, "quant_method")

    def _check_compressed_tensors(self, settings: Config) -> None:
        if settings.get("format") != "nvfp4-pack-quantized":
            raise _unsupported(settings, "format")
        if settings.get("transform_config"):
            raise _unsupported(settings, "transform_config")
        sparsity = settings.section("sparsity_config")
        if sparsity.text("format", "dense") != "dense":
            raise _unsupported(sparsity, "format")
        self.default = Storage.nvfp4()

    def _check_modelopt(self, settings: Config) -> None:
        if settings.get("quant_algo") not in ("NVFP4", "W4A16_NVFP4"):
            raise _unsupported(settings, "quant_algo")
        self.default = Storage.nvfp4()

    def _mlx_storage(self, settings: Config, dtype: str = "BF16") -> Storage:
        mode = settings.text("mode", "affine")
        if mode == "nvfp4":
            if settings.integer("group_size", 16) != 16 or settings.integer("bits", 4) != 4:
                raise InvalidNvFp4(f"{self._path} asks for other than 4 bits in blocks of 16")
            return Storage.nvfp4()
        if mode != "affine":
            raise _unsupported(settings, "mode")
        return Storage.affine(
            settings.integer("bits", 4), settings.integer("group_size", 64), dtype
        )

    def matrix(self, tensors: Tensors, module: str, *shape: int) -> StoredMatrix:
        """The matrix `module` of shape [out, in], or the bank of shape [experts, out, in]."""
        if f"{module}.weight_packed" in tensors:
            return self._nvfp4(tensors, module, shape, "weight_packed", "weight_global_scale")
        if f"{module}.scales" in tensors:
            return self._mlx_matrix(tensors, module, shape)
        if f"{module}.weight_scale_2" in tensors:
            return self._nvfp4(tensors, module, shape, "weight", "weight_scale_2")
        # transformers keeps a bank as a bare parameter.
        weight = tensors.take(module if module in tensors else f"{module}.weight")
        if weight.dtype == "U32" and self._mlx is not None:
            return self._mlx_matrix(tensors, module, shape)
        if weight.dtype == "U8" and self.default == Storage.nvfp4():
            return self._nvfp4(tensors, module, shape, "weight", "weight_scale_2")
        if weight.expect(*FLOATS).shape != shape:
            raise weight.blame(InvalidLinearWeight(weight.name, shape, weight.shape))
        return StoredMatrix(module, Storage.dense(weight.dtype), *_flat(shape), weight)

    def _mlx_matrix(self, tensors: Tensors, module: str, shape: tuple[int, ...]) -> StoredMatrix:
        if self._mlx is None:
            problem = f"{module} is quantized, but the config has no quantization settings"
            raise malformed(self._path, problem, "quantization")
        own = isinstance(self._mlx.get(module), dict)
        settings = self._mlx.section(module) if own else self._mlx
        self._mlx_storage(settings).check(module, shape[-1])
        if settings.get("mode") == "nvfp4" and f"{module}.scales" not in tensors:
            raise InvalidNvFp4(f"{module} lacks its scales, {module}.scales")
        scales = tensors.take(f"{module}.scales")
        storage = self._mlx_storage(settings, scales.dtype)
        groups = shape[-1] // storage.group
        codes = tensors.take(f"{module}.weight").expect("U32")
        _shaped(codes, shape, shape[-1] * storage.bits // 32)
        if storage.kind == "nvfp4":
            _shaped(scales.expect("U8", "F8_E4M3"), shape, groups)
            return StoredMatrix(module, storage, *_flat(shape), codes, scales)
        _shaped(scales.expect(*FLOATS), shape, groups)
        biases = _shaped(tensors.take(f"{module}.biases").expect(scales.dtype), shape, groups)
        return StoredMatrix(module, storage, *_flat(shape), codes, scales, biases)

    def _nvfp4(
        self, tensors: Tensors, module: str, shape: tuple[int, ...], weight: str, whole: str
    ) -> StoredMatrix:
        storage = Storage.nvfp4()
        storage.check(module, shape[-1])
        codes = tensors.take(f"{module}.{weight}").expect("U8")
        for needed in (f"{module}.weight_scale", f"{module}.{whole}"):
            if needed not in tensors:
                raise codes.blame(InvalidNvFp4(f"{module} lacks its scales, {needed}"))
        scales = tensors.take(f"{module}.weight_scale").expect("F8_E4M3")
        global_scale = tensors.take(f"{module}.{whole}").expect(*FLOATS)
        if math.prod(global_scale.shape) != 1:
            error = InvalidQuantizedTensor(global_scale.name, (1,), global_scale.shape)
            raise global_scale.blame(error)
        return StoredMatrix(
            module,
            storage,
            *_flat(shape),
            _shaped(codes, shape, shape[-1] // 2),
            _shaped(scales, shape, shape[-1] // 16),
            global_scale=global_scale,
            divides=weight == "weight_packed",
        )


def _flat(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1]


def _shaped(tensor: Tensor, shape: tuple[int, ...], last: int) -> Tensor:
    expected = (*shape[:-1], last)
    if tensor.shape != expected:
        raise tensor.blame(InvalidQuantizedTensor(tensor.name, expected, tensor.shape))
    return tensor
