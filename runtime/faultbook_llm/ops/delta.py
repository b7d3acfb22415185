"""The recurrent part of a gated delta layer: a short convolution, and then the delta rule."""

from ..device import Buffer
from ..kernels.arguments import DeltaRule, Operand, Scan, Watch
from .kv_cache import Tokens
from .library import Library, ceil_div, name_of, need
from .recurrent import RecurrentLayer, ScanHeads, convolve, from_column
from .rows import Norm


class DeltaHeads(ScanHeads):
    name, max_size = "delta", 128


def gated_delta(
    library: Library,
    heads: DeltaHeads,
    layer: RecurrentLayer,
    tokens: Tokens,
    x: Buffer,
    out: Buffer,
    *,
    convolution: Buffer,
    a_log: Buffer,
    dt_bias: Buffer,
    norm: Norm,
    watch: Watch | None = None,
    next: Operand | None = None,
) -> None:
    """A row of x is queries, keys, values and gates, and then the betas and the time steps."""
    betas, stride = heads.channels + heads.width, x.shape[1]
    need(x, (tokens.count - 1) * stride + betas + 2 * heads.values)
    convolved = convolve(library, layer, tokens, x, convolution, watch=watch)
    scan = Scan(
        state=layer.argument(tokens),
        queries=convolved,
        keys=from_column(convolved, heads.key_width),
        values=from_column(convolved, 2 * heads.key_width),
        gates=from_column(x, heads.channels),
        time_steps=from_column(x, betas + heads.values),
        a_log=need(a_log, heads.values),
        dt_bias=need(dt_bias, heads.values),
        norm=norm.weight_for(heads.value_size),
        out=need(out, tokens.count * heads.width),
        next=next,
        decoding=tokens.decoding,
        stride=heads.channels,
        gates_stride=stride,
        key_heads=heads.keys,
        value_heads=heads.values,
        epsilon=norm.epsilon,
    )
    rule = DeltaRule(scan=scan, betas=from_column(x, betas))
    heads.scan(library, tokens, rule)
    if library.cuda:
        name = name_of(DeltaRule, heads.defines)._replace(entry="gated_norm")
        library.launch(rule, (tokens.count, ceil_div(heads.values, 4)), name)
