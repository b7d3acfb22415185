"""BERT, and RoBERTa and XLM-RoBERTa, which count positions from their padding token."""

from faultbook_errors import InvalidValue

from ...checkpoint.recipe import Recipe
from ..blocks.attention import Attention
from ..blocks.block import LayerNorm
from ..blocks.layer import Branch
from ..blocks.mlp import Mlp
from ..config import StackConfig
from ..encoder import Encoder, Tables

_ATTENTION = *(f"attention.self.{x}" for x in ("query", "key", "value")), "attention.output.dense"


def bert(config: StackConfig, recipe: Recipe) -> Encoder:
    config.assume(hidden_act="gelu")
    config.require("position_embedding_type", "absolute")
    config.require("is_decoder", False)
    hidden, heads = config.hidden, config.integer("num_attention_heads")
    if hidden % heads:
        raise config.invalid("hidden_size", InvalidValue.Multiple, "num_attention_heads")

    def norm(module: str) -> LayerNorm:
        return LayerNorm(f"{module}.LayerNorm", hidden, config.number("layer_norm_eps", 1e-12))

    inner, activation = config.integer("intermediate_size"), config.activation()
    mlp = Mlp(hidden, inner, activation, "intermediate.dense", "output.dense")
    layer = (
        Branch(None, Attention.plain(hidden, heads, _ATTENTION), of_sum=norm("attention.output")),
        Branch(None, mlp, of_sum=norm("output")),
    )
    family, vocab = config.text("model_type"), config.integer("vocab_size")
    padding = None if family == "bert" else config.integer("pad_token_id", 1, least=0)
    unused = 0 if padding is None else padding + 1
    rows = config.integer("max_position_embeddings", 512, least=unused + 1)
    tables = Tables(rows, config.integer("type_vocab_size", 2), norm("embeddings"), padding)
    layers = (layer,) * config.layers
    return Encoder(hidden, layers, None, family, vocab, rows - unused, recipe, tables)
