"""The arguments of every kernel, from which `arguments.h` is written. Activations are float32."""

from enum import IntEnum

from .declare import (
    In,
    Out,
    byte,
    c_structs,
    float16,
    float32,
    float64,
    int32,
    int64,
    kernel,
    struct,
    uint32,
    uint64,
    void,
)

# Tokens in one page of the K/V cache.
PAGE = 16
MAX_EXPERTS, MAX_GROUPS = 1024, 32
MAX_HEAD = 512
# A token's place in a picture has three axes: time, row and column.
AXES = 3
# Elements that one task of `cast` takes.
CAST_ROW = 4096
# The fewest columns that share one of an operand's sums of squares.
SQUARES_SPAN = 16
# The most blocks of a GPU that share the columns of one tile of a product.
MAX_SPLITS = 4
# An activation that is over so many times its row's mean magnitude is an outlier: see outliers.h.
OUTLIER_RATIO = 8
CHUNK_TOKENS, ADJUST_SLICE = 128, 4096
# What one task of the CPU's `convolve` takes.
CONVOLVED_TOKENS, CONVOLVED_CHANNELS = 16, 256


class Type(IntEnum):
    """Element types, and then the other values of the FORMAT macro."""

    BF16 = 0
    F16 = 1
    F32 = 2
    FP8 = 3  # E4M3
    E8M0 = 4
    AFFINE = 5
    E2M1 = 6
    IQ4 = 7


class Epilogue(IntEnum):
    STORE = 0  # out = y
    ADD = 1  # out += y
    GATE = 2  # out = activation(out) * y
    ACTIVATE = 3  # out = activation(y)


class Activation(IntEnum):
    SILU = 0
    GELU_TANH = 1
    GELU = 2
    # gpt-oss's, with gate = min(gate, 7): gate * sigmoid(1.702 * gate) * (clamp(up, -7, 7) + 1)
    CLAMPED_SILU = 3
    SQUARED_RELU = 4


def header() -> str:
    sizes = {name: value for name, value in globals().items() if type(value) is int}
    names = {member.name: member.value for kind in (Type, Epilogue, Activation) for member in kind}
    macros = "".join(f"#define {name} {value}\n" for name, value in (sizes | names).items())
    return f"#pragma once\n{macros}{c_structs()}"


@struct
class Matrix:
    """One [rows, cols] matrix, or a bank of them end to end, in the device's own order."""

    data: In[byte]
    # The global scale, per row so that fused matrices keep their own.
    row_scales: In[float32] | None
    # Which of x's columns each stored one meets, if they are out of order.
    columns: In[int32] | None
    bias: In[float32] | None
    count: int32
    rows: int32
    cols: int32
    # The first half of the rows is a gate, and the second half what it multiplies.
    gated: int32


@struct
class Operand:
    """Rows as a GPU's product reads them. See cuda/operand.cuh."""

    data: Out[void]
    # Both are there if the rows go through RMSNorm. The sums of squares are [span, row].
    squares: Out[float32] | None
    weight: In[float32] | None
    # For float16 rows: what to multiply each one's sums by, with RMSNorm's share in it.
    factors: Out[float32] | None
    rows: int32
    cols: int32
    stride: int32
    # The columns in one sum of squares. A product that writes the rows sets its own.
    span: int32 = SQUARES_SPAN
    type: int32
    epsilon: float32


@struct
class Product:
    """A slot is one row of the output: a token, or with experts one of a token's choices."""

    w: Matrix
    out: Out[float32]
    # The matrix of each slot, in a bank.
    experts: In[int32] | None = None
    # If the slots are grouped: the slots sorted by expert, and where each expert's start.
    order: In[int32] | None = None
    offsets: In[int32] | None = None
    # Where an index that is out of range is reported.
    record: Out[int32]
    slots: int32
    # Consecutive slots that share a row of x.
    fanout: int32
    out_stride: int32
    epilogue: int32
    activation: int32
    multiplier: float32


@kernel()
class CpuProduct(Product):
    x: In[void]
    x_stride: int32
    # How the work is cut into tasks.
    task_panels: int32
    task_slots: int32
    slot_blocks: int32


@kernel()
class CudaProduct(Product):
    x: Operand
    # A kernel that has this field also writes its result there, for the next product.
    next: Operand | None
    # Whether anything reads `out`, or only `next`.
    writes_out: int32
    # The blocks that share the columns of each tile. They meet in `partials` and `arrivals`.
    splits: int32 = 1
    partials: Out[float32] | None = None
    arrivals: Out[uint32] | None = None


@kernel("matrix")
class Pack:
    """Rows as a format hands them over, unaligned at worst, and where they go in `w`."""

    w: Matrix
    data: In[byte]
    scales: In[byte] | None
    biases: In[byte] | None
    expert: int32
    first_row: int32
    rows: int32
    task_rows: int32


@kernel("matrix")
class Embed:
    w: Matrix
    tokens: In[int32]
    out: Out[float32]
    multiplier: float32
    accumulate: int32


@kernel("matrix")
class Reorder:
    """Copies an operand's rows with their columns in the order of `w`."""

    w: Matrix
    x: Operand
    out: Out[void]


@kernel("linear")
class PrepareRows:
    w: Matrix
    x: In[float32]
    weight: In[float32] | None
    out: Out[byte]
    stride: int32
    epsilon: float32


@kernel("rows")
class NarrowRows:
    x: In[float32]
    out: Operand


@kernel("rows")
class ScaleRows:
    x: In[float32]
    out: Operand


@kernel("rows")
class RmsNorm:
    x: In[float32]
    weight: In[float32]
    out: Out[float32]
    next: Operand | None
    # One number, which multiplies the result after it has been accumulated.
    scale: In[float32] | None = None
    cols: int32
    accumulate: int32
    epsilon: float32


@kernel("rows")
class LayerNorm:
    x: In[float32]
    weight: In[float32]
    bias: In[float32]
    out: Out[float32]
    cols: int32
    epsilon: float32


@kernel("rows")
class Pool:
    """Each row of `out` is the mean of a run of rows of x, or zero if the run is empty."""

    x: In[float32]
    # For each row: where its run starts, and where it ends.
    spans: In[int32]
    out: Out[float32]
    cols: int32


@kernel("rows")
class Multiply:
    x: Out[float32]
    by: In[float32]
    # Which row of `by` each row of x takes, unless it is its own.
    rows: In[int32] | None
    next: Operand | None
    cols: int32
    by_stride: int32


@kernel("rows")
class SoftCap:
    """x = cap * tanh(x / cap)"""

    x: Out[float32]
    count: int32
    cap: float32


@kernel("rows")
class Cast:
    source: In[void]
    out: Out[float32]
    type: int32
    count: int32
    offset: float32


@kernel("rows")
class Gather:
    x: In[float32]
    rows: In[int32]
    out: Out[float32]
    cols: int32


@struct
class SequenceInput:
    """What a step knows of one of its sequences."""

    # The whole sequence's length, which the step may not reach. Tokens past it are a draft.
    length: int32
    # The slots of recurrent state to start from (-1 for none), and to leave it in.
    source: int32
    target: int32


@kernel("rotary")
class Angles:
    positions: In[int32]
    # With this, a token has AXES positions, and it says which of them each pair turns by.
    axes: In[int32] | None
    sequences: In[int32]
    # With these, a sequence that is longer than `short_context` takes a second set of `turns`.
    inputs: In[SequenceInput] | None
    short_context: int32
    # Rotations per position, for each pair that turns.
    turns: In[float64]
    # Per token: `pairs` cosines, then as many sines.
    out: Out[float32]
    pairs: int32
    magnitude: float32


@struct
class PagedCache:
    """One layer's share. A page holds each head's keys, then its values, padded to 16 columns."""

    data: Out[float16]
    # Per token: its position, and its row of `table`. Both are -1 where a GPU's step is padded.
    positions: In[int32]
    sequences: In[int32]
    table: In[int32]
    # Where a page number that is out of range is reported.
    record: Out[int32]
    page_stride: int64
    pages: int32
    # Keys and values are stored times these powers of two, which keep them within float16's range.
    key_scale: float32
    value_scale: float32
    table_stride: int32
    heads: int32
    kv_heads: int32
    head_size: int32


@struct
class Watch:
    """The rows from which a kernel's input was computed. See faults.h."""

    records: Out[int64]
    hidden: In[float32]
    # The token of each row, unless there is a row for every token.
    tokens: In[int32] | None
    positions: In[int32]
    sequences: In[int32]
    cols: int32
    layer: int32


@struct
class Qkv:
    """For each token a row: its query heads, and then any key and value heads."""

    data: Out[float32]
    stride: int32
    # Twice the head size if each query is followed by a gate for its result.
    query_stride: int32
    # Both are zero in a layer that reads the keys and values of another.
    keys_at: int32
    values_at: int32


@kernel("rotary")
class RotateAndStore:
    cache: PagedCache
    watch: Watch | None
    qkv: Qkv
    tokens: int32
    # The first 2 * `pairs` dimensions of a head turn.
    angles: In[float32] | None
    pairs: int32
    # How far apart a pair's dimensions are: `pairs`, or half of that if each half turns by itself.
    apart: int32
    q_norm: In[float32] | None
    k_norm: In[float32] | None
    # Whether the values go through a norm without weights.
    v_norm: int32
    epsilon: float32
    # Queries are multiplied by 1 + growth * log(1 + position // growth_span).
    growth: float32
    growth_span: int32


@kernel()
class Attention:
    cache: PagedCache
    qkv: Qkv
    # For each head, a score that takes part in the softmax and has no value.
    sinks: In[float32] | None
    out: Out[float32] | None
    next: Operand | None
    first_token: int32 = 0
    tokens: int32
    # Keys that a token sees up to its own, which is included.
    window: int32
    # The last position that each token sees: its own, unless it attends both ways.
    horizons: In[int32]
    scale: float32
    splits: int32 = 1
    # The results of the parts of a split sequence, with room for `max_parts` for each head.
    partials: Out[float32] | None = None
    max_parts: int32 = 0
    # Zero between launches. They elect the part that merges.
    arrivals: Out[uint32] | None = None
    task_tokens: int32 = 1


@struct
class RecurrentState:
    """One layer's share of each slot."""

    data: Out[float32]
    positions: In[int32]
    sequences: In[int32]
    inputs: In[SequenceInput]
    slot_stride: int64
    tokens: int32


@kernel("convolution")
class Convolve:
    """A causal convolution of each channel. The state is the last `taps` - 1 inputs."""

    state: RecurrentState
    watch: Watch | None
    x: In[float32]
    # Rows like x. The first multiplies the input, and the second the result, in place of SiLU.
    by: In[float32] | None
    gate: In[float32] | None
    # [channels, taps]
    weight: In[float32]
    bias: In[float32] | None
    out: Out[float32]
    next: Operand | None
    x_stride: int32
    channels: int32
    taps: int32


@struct
class Scan:
    """Heads whose matrices decay, take in values under keys, and are read by queries."""

    state: RecurrentState
    # Each token's are `stride` after the last one's.
    queries: In[float32]
    keys: In[float32]
    values: In[float32]
    # The same with `gates_stride`: a gate for each number of the result, and a step for each head.
    gates: In[float32]
    time_steps: In[float32]
    a_log: In[float32]
    dt_bias: In[float32]
    norm: In[float32]
    out: Out[float32]
    next: Operand | None
    # How many of the first tokens are most likely alone in their sequences.
    decoding: int32
    stride: int32
    gates_stride: int32
    key_heads: int32
    value_heads: int32
    epsilon: float32


@kernel("delta")
class DeltaRule:
    """The gated delta rule. Each head's result is normalized, and then gated."""

    scan: Scan
    # Like the time steps.
    betas: In[float32]


@kernel("mamba")
class Mamba:
    """Mamba-2's scan. The result is gated, and then normalized over the heads that share keys."""

    scan: Scan
    # For each head, the share of its values that goes straight to the result.
    skip: In[float32]
    least_step: float32
    most_step: float32


@kernel("experts")
class Route:
    logits: In[float32]
    # For each expert, a factor of its weight.
    scales: In[float32] | None
    # With these, the weights are sigmoids, and they are added to those only to make the choice.
    corrections: In[float32] | None
    experts: Out[int32]
    weights: Out[float32]
    # With these, the slots are also sorted by expert.
    order: Out[int32] | None
    offsets: Out[int32] | None
    arrivals: Out[uint32]
    tokens: int32
    count: int32
    top_k: int32
    normalize: int32
    # A sigmoid router chooses within the `top_groups` groups whose two best experts sum highest.
    groups: int32
    top_groups: int32
    factor: float32


@kernel("experts")
class Combine:
    y: In[float32]
    weights: In[float32]
    # A shared expert's rows, and for each the logit of its weight, unless that is one.
    shared: In[float32] | None
    shared_gate: In[float32] | None
    out: Out[float32]
    next: Operand | None
    cols: int32
    top_k: int32
    accumulate: int32
    multiplier: float32


@struct
class Policy:
    # Zero is greedy.
    temperature: float32
    top_p: float32
    min_p: float32
    # Zero keeps every token.
    top_k: int32
    noise: uint64


@struct
class Chunk:
    """What a GPU's sampler knows of CHUNK_TOKENS logits. Weights are relative to their `top`."""

    top: float32
    favourite: int32
    mass: float32
    # The winner's score in the sampling race.
    score: float32
    winner: int32


@struct
class Meeting:
    """Where the blocks that share a row of logits leave their chunks for the last of them."""

    chunks: Out[Chunk]
    arrivals: Out[uint32]


@kernel("sample")
class Sample:
    logits: In[float32]
    policies: In[Policy]
    # -1 where a logit is not finite.
    tokens: Out[int32]
    watch: Watch | None
    meeting: Meeting | None = None
    vocab: int32


@struct
class Penalties:
    """A sequence's. The last two count only the tokens after its prompt."""

    repetition: float32
    presence: float32
    frequency: float32
    prompt_length: int32
    # Whether its row of `biases` counts.
    biased: int32


@struct
class History:
    """The tokens of each sequence that has penalties, and those of the step."""

    tokens: Out[int32]
    positions: In[int32]
    sequences: In[int32]
    stride: int32


@kernel("sample")
class Remember:
    history: History
    ids: In[int32]
    count: int32


@kernel("sample")
class Adjust:
    """Applies penalties, biases and a mask. A task takes ADJUST_SLICE logits of one row."""

    logits: In[float32]
    history: History
    # The token of each row, unless there is a row for every token.
    tokens: In[int32] | None
    # There is one for each sequence.
    penalties: In[Penalties]
    biases: Out[float32]
    # For each row, from a new word on: a bit for each token that may be chosen.
    masks: In[uint32] | None
    out: Out[float32]
    vocab: int32


@struct
class Ranked:
    token: int32
    log_probability: float32


@kernel("sample")
class LogProbabilities:
    logits: In[float32]
    tokens: In[int32]
    # Per row: the token to report in place of the chosen one, or -1.
    targets: In[int32]
    # Per row: how many of the likeliest tokens to give, or -1 to skip the row.
    tops: In[int32]
    # Per row: the chosen token, then the likeliest.
    out: Out[Ranked]
    meeting: Meeting | None = None
    out_stride: int32
    vocab: int32


@kernel("vision")
class Clip:
    """out = x within its bounds, times GELU of `gate` if there is one."""

    x: In[float32]
    # One number each.
    low: In[float32] | None
    high: In[float32] | None
    gate: In[float32] | None
    out: Out[float32]
    cols: int32
    out_stride: int32


@kernel("vision")
class Blend:
    """out += x, with a weight for each row."""

    x: In[float32]
    weights: In[float32]
    out: Out[float32]
    cols: int32


@kernel("vision")
class Standardize:
    """x = (x * multiplier - bias) * scale"""

    x: Out[float32]
    bias: In[float32]
    scale: In[float32]
    cols: int32
    multiplier: float32
