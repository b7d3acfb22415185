"""GPTQ and AWQ, whose `qweight`, `qzeros` and `scales` all have a column for each output."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import regex
from numpy.typing import NDArray

from faultbook_errors import InvalidQuantizedGemv, InvalidQuantizedTensor, ModelError

from ..checkpoint.config import Config
from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS, Tensor
from .bits import Bytes, pack, unpack
from .integers import Integers
from .layouts import HostMatrix
from .schemes import GPTQ_BITS
from .stored import Format, Repacked, Shape, StoredMatrix, flat, take_present


class _Transposed(Format):
    method: ClassVar[str]

    @abstractmethod
    def _bits(self, codes: Tensor, rows: int, cols: int) -> int:
        """Having checked the tensor's shape."""

    @abstractmethod
    def _codes(self, words: NDArray[Any], first: int, count: int) -> Bytes: ...

    @abstractmethod
    def _zeros(self, words: NDArray[Any], bits: int) -> Bytes: ...

    def _settings_of(self, module: str) -> Config:
        """GPTQModel's `dynamic` has patterns for modules, of which the first to match counts."""
        dynamic = self.settings.section("dynamic")
        for key in dynamic.values:
            try:
                matches = regex.match(key.removeprefix("+:"), module, timeout=1)
            except (regex.error, TimeoutError) as error:
                raise ModelError(error, path=str(dynamic.path), key=dynamic.name(key)) from error
            if matches:
                return (
                    dynamic.section(key) if "group_size" in dynamic.section(key) else self.settings
                )
        return self.settings

    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        if self.settings.get("quant_method") != self.method or f"{module}.qweight" not in tensors:
            return None
        rows, cols = flat(shape)
        codes, zeros = (tensors.take(f"{module}.{x}").expect("I32") for x in ("qweight", "qzeros"))
        scales, bits = tensors.take(f"{module}.scales"), self._bits(codes, rows, cols)
        own = self._settings_of(module)
        width, groups = own.integer("group_size", 128, least=-1), (*scales.shape, 0)[0]
        # Not every tool records that a matrix has a group size of its own.
        if (width < 1 or groups != -(-cols // width)) and groups and cols % groups == 0:
            width = cols // groups
        groups = -(-cols // width) if width > 0 else 1
        _check(scales, groups, rows)
        _check(zeros, groups, -(-rows * bits // 32))
        order = take_present(tensors, f"{module}.g_idx")
        integers = Integers.of(module, bits, cols, width, scales, groups=order)
        # AutoGPTQ gives every matrix a bias, of zeros where the model has none.
        bias = tensors.peek(f"{module}.bias")
        if bias and bias.dtype in FLOATS and not bias.map_bits().any():
            tensors.take(bias.name)

        def read(first: int, count: int) -> HostMatrix:
            both = scales.map(), self._zeros(zeros.map_bits(), bits)
            own_scales, own_zeros = (array[:, first : first + count].T for array in both)
            return integers.host(self._codes(codes.map_bits(), first, count), own_scales, own_zeros)

        return Repacked(module, integers.layout, rows, cols, codes, read=read)


class Gptq(_Transposed):
    """Each output's codes are a bit stream that runs down its column."""

    method = "gptq"

    def _bits(self, codes: Tensor, rows: int, cols: int) -> int:
        bits, rest = divmod(32 * (*codes.shape, 0)[0], cols)
        bits = self.settings.integer("bits") if rest else bits
        _check(codes, cols * bits // 32, rows)
        if bits not in GPTQ_BITS:
            raise codes.blame(InvalidQuantizedGemv.Bits(codes.name, bits, GPTQ_BITS))
        return bits

    def _codes(self, words: NDArray[Any], first: int, count: int) -> Bytes:
        return np.ascontiguousarray(words[:, first : first + count].T).view(np.uint8)

    def _zeros(self, words: NDArray[Any], bits: int) -> Bytes:
        if "gptq_v2" in map(self.settings.get, ("format", "checkpoint_format")):
            return unpack(words, bits)
        # The first version stores each less one. GPTQModel subtracts from whole words, if it can.
        if bits == 3:
            return (unpack(words, bits) + 1) % 8
        return unpack(words + 0xFFFF_FFFF // ((1 << bits) - 1), bits)


class Awq(_Transposed):
    """A word holds the 4-bit codes of eight outputs: the even ones, then the odd ones."""

    method = "awq"

    def _bits(self, codes: Tensor, rows: int, cols: int) -> int:
        _check(codes, cols, -(-rows // 8))
        return 4

    def _codes(self, words: NDArray[Any], first: int, count: int) -> Bytes:
        # Transposing whole words moves an eighth of the elements.
        own = np.ascontiguousarray(words[:, first // 8 : -(-(first + count) // 8)].T)
        outputs = [(own >> shift).astype(np.uint8) & 15 for shift in (0, 16, 4, 20, 8, 24, 12, 28)]
        return pack(np.stack(outputs, axis=1).reshape(-1, len(words))[first % 8 :][:count], 4)

    def _zeros(self, words: NDArray[Any], bits: int) -> Bytes:
        return unpack(words, 4).reshape(-1, 2, 4).swapaxes(1, 2).reshape(len(words), -1)


def _check(tensor: Tensor, *shape: int) -> None:
    if tensor.shape != shape:
        raise tensor.blame(InvalidQuantizedTensor(tensor.name, shape, tensor.shape))
