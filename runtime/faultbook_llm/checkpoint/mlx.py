"""Undoes the changes that mlx-lm makes to recurrent models' tensors when it saves them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .shards import Tensors
from .tensor import FLOATS, Tensor

_CONVOLUTIONS = "conv1d.weight", "conv.conv.weight"
_NORMS = ("input_layernorm", "post_attention_layernorm", "model.norm", "q_norm", "k_norm")


@dataclass(frozen=True)
class _LessOne(Tensor):
    """It is float32, in which taking 1 away and adding it again loses nothing."""

    stored: Tensor

    def map_bits(self) -> NDArray[Any]:
        return (self.stored.map().astype(np.float32) - 1).view(np.uint32)


def undo_mlx(tensors: Tensors) -> Tensors:
    """A convolution of [channels, taps, 1] is mlx-lm's. In Qwen's, the norms then have 1 added."""
    if not (transposed := [tensor.name for tensor in tensors if _is_transposed(tensor)]):
        return tensors
    plus_one = any("linear_attn." in name for name in transposed)
    return Tensors(tensors.folder, (_restored(tensor, plus_one) for tensor in tensors))


def _is_transposed(tensor: Tensor) -> bool:
    return tensor.name.endswith(_CONVOLUTIONS) and tensor.shape[2:] == (1,)


def _restored(tensor: Tensor, plus_one: bool) -> Tensor:
    if _is_transposed(tensor):
        return replace(tensor, shape=(tensor.shape[0], 1, tensor.shape[1]))
    if plus_one and tensor.name.removesuffix(".weight").endswith(_NORMS) and tensor.dtype in FLOATS:
        return _LessOne(tensor.name, "F32", tensor.shape, tensor.path, tensor.offset, tensor)
    return tensor
