"""The text model of Gemma 4's unified checkpoints: Gemma 4, with no inputs for each layer."""

from ..config import StackConfig
from ..decoder import Decoder
from .gemma import gemma4


def gemma4_unified(config: StackConfig) -> Decoder:
    config.assume(sliding_window=1024, max_position_embeddings=262144)
    config.assume(hidden_size_per_layer_input=0, use_bidirectional_attention="vision")
    return gemma4(config)
