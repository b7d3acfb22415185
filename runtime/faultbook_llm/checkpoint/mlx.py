"""Undoes the changes that mlx-lm makes to Qwen3.5's tensors when it saves them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .shards import Tensors
from .tensor import FLOATS, Tensor

_CONVOLUTION = "linear_attn.conv1d.weight"
_NORMS = ("input_layernorm", "post_attention_layernorm", "model.norm", "q_norm", "k_norm")


@dataclass(frozen=True)
class _LessOne(Tensor):
    """It is float32, in which taking 1 away and adding it again loses nothing."""

    stored: Tensor

    def map_bits(self) -> NDArray[Any]:
        return (self.stored.map().astype(np.float32) - 1).view(np.uint32)


def undo_mlx(tensors: Tensors) -> Tensors:
    """A convolution of [channels, taps, 1] is mlx-lm's own sign that the norms have 1 added."""
    if not any(map(_is_transposed, tensors)):
        return tensors
    return Tensors(tensors.folder, map(_restored, tensors))


def _is_transposed(tensor: Tensor) -> bool:
    return tensor.name.endswith(_CONVOLUTION) and tensor.shape[2:] == (1,)


def _restored(tensor: Tensor) -> Tensor:
    if _is_transposed(tensor):
        return replace(tensor, shape=(tensor.shape[0], 1, tensor.shape[1]))
    if tensor.name.removesuffix(".weight").endswith(_NORMS) and tensor.dtype in FLOATS:
        return _LessOne(tensor.name, "F32", tensor.shape, tensor.path, tensor.offset, tensor)
    return tensor
