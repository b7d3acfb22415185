"""The recurrent part of a Mamba-2 layer: a short convolution, a selective scan and a gated norm.

Mamba's B is a key, its C a query, and its x a value.
"""

from ..device import Buffer
from ..kernels.arguments import Mamba, Operand, Scan, Watch
from .kv_cache import Tokens
from .library import Library, name_of, need
from .recurrent import RecurrentLayer, ScanHeads, convolve, from_column
from .rows import Norm


class MambaHeads(ScanHeads):
    name, max_size = "Mamba", 256


def mamba(
    library: Library,
    heads: MambaHeads,
    layer: RecurrentLayer,
    tokens: Tokens,
    x: Buffer,
    out: Buffer,
    *,
    convolution: Buffer,
    bias: Buffer | None,
    a_log: Buffer,
    dt_bias: Buffer,
    skip: Buffer,
    step_limits: tuple[float, float],
    norm: Norm,
    watch: Watch | None = None,
    next: Operand | None = None,
) -> None:
    """A row of x is gates, values, keys and queries, and then the time steps."""
    width, stride = heads.width, x.shape[1]
    need(x, (tokens.count - 1) * stride + width + heads.channels + heads.values)
    convolved = convolve(library, layer, tokens, x, convolution, bias, column=width, watch=watch)
    scan = Scan(
        state=layer.argument(tokens),
        queries=from_column(convolved, width + heads.key_width),
        keys=from_column(convolved, width),
        values=convolved,
        gates=x,
        time_steps=from_column(x, width + heads.channels),
        a_log=need(a_log, heads.values),
        dt_bias=need(dt_bias, heads.values),
        norm=norm.weight_for(width),
        out=need(out, tokens.count * width),
        next=next,
        decoding=tokens.decoding,
        stride=heads.channels,
        gates_stride=stride,
        key_heads=heads.keys,
        value_heads=heads.values,
        epsilon=norm.epsilon,
    )
    least, most = step_limits
    arguments = Mamba(scan=scan, skip=need(skip, heads.values), least_step=least, most_step=most)
    heads.scan(library, tokens, arguments)
    name = name_of(Mamba, heads.defines)._replace(entry="gated_norm")
    library.launch(arguments, (tokens.count, heads.keys), name, threads=512)
