// What every matrix product shares: which part of it a block has, and how it begins.
//
// A block takes LINES lines from blockIdx.y on. blockIdx.x gives its TOKENS slots and its share of
// the columns, so blocks that share weights run together. If each slot has an expert of its own,
// blockIdx.z is the slot.
#pragma once

#include "operand.cuh"
#include "weights.cuh"

constexpr int WARPS = THREADS / 32;
// Threads take the slots in turn to add up their squares, so each slot may get several. Those in
// one warp add up at once, which leaves this many parts.
constexpr int SLOT_LANES = TOKENS < 32 ? TOKENS : 32;
constexpr int SQUARES_PARTS = THREADS <= TOKENS ? 1 : THREADS / (TOKENS < 32 ? 32 : TOKENS);

struct Slots {
  const CudaProductArgs& a;
  int expert, first, end;

  __device__ Slots(const CudaProductArgs& a) : a(a), expert(0), first(0), end(a.slots) {
    int index = blockIdx.x / a.splits;
    if (a.order) {
      // An expert's blocks start here, which leaves it enough of them and at most one to spare.
      auto start = [&](int e) { return a.offsets[e] / TOKENS + e; };
      int started = 0;
#pragma unroll 1
      for (int e = threadIdx.x % 32; e < a.w.count; e += 32) started += start(e) <= index;
      expert = (int)warp_sum(started) - 1;
      first = a.offsets[expert], end = a.offsets[expert + 1], index -= start(expert);
    } else if (a.experts) {
      first = blockIdx.z, expert = a.experts[first];
      end = first + is_expert(&a.w, expert, a.record);
    }
    first += index * TOKENS;
  }

  __device__ int count() const { return min(TOKENS, end - first); }

  // Slots past the end repeat the last, so that loads need no guard.
  __device__ int slot(int i) const {
    i = min(first + i, end - 1);
    return a.order ? a.order[i] : i;
  }

  __device__ int x_row(int i) const { return a.fanout == 1 ? slot(i) : slot(i) / a.fanout; }
};

// What the epilogue needs besides the sums. It is fetched first, while the weights are on their
// way.
struct Factors {
  // For each line: its scale, its bias, and the weight of the next product's norm.
  alignas(16) float scales[LINES], biases[LINES], weights[LINES];
  // For each slot: its row of the output, and what RMSNorm still has to multiply its sums by.
  struct alignas(8) Slot {
    int row;
    float norm;
  } slots[TOKENS];
  float squares[SQUARES_PARTS][TOKENS];
  int count;
};

INLINE void load_line_factors(const Slots& slots, Factors& f) {
  const CudaProductArgs& a = slots.a;
#pragma unroll 1
  for (int i = threadIdx.x; i < LINES; i += THREADS) {
    size_t row = row_of(a.w, slots.expert, blockIdx.y * LINES + i);
    f.scales[i] = row_scale(a.w, row);
    f.biases[i] = a.w.bias ? a.w.bias[row] : 0;
    f.weights[i] = a.next.weight ? a.next.weight[min(blockIdx.y * LINES + i, a.w.rows - 1)] : 1;
  }
}

INLINE void load_slot_factors(const Slots& slots, Factors& f) {
  const Operand& x = slots.a.x;
  if (threadIdx.x == 0) f.count = slots.count();
#pragma unroll 1
  for (int i = threadIdx.x; i < TOKENS; i += THREADS) {
    f.slots[i] = {slots.slot(i), x.factors ? x.factors[slots.x_row(i)] : 1};
  }
  if (!x.weight || x.factors) return;
  constexpr int SHARERS = SQUARES_PARTS * 32 / SLOT_LANES;
  int spans = ceil_div(x.cols, x.span);
#pragma unroll 1
  for (int at = threadIdx.x; at < SHARERS * TOKENS; at += THREADS) {
    int i = at % TOKENS, sharer = at / TOKENS;
    const float* column = x.squares + slots.x_row(i);
    float squares = 0;
#pragma unroll 8
    for (int span = sharer; span < spans; span += SHARERS) squares += column[span * x.rows];
#pragma unroll
    for (int step = SLOT_LANES; step < 32; step *= 2) {
      squares += __shfl_xor_sync(ALL_LANES, squares, step);
    }
    if (at % 32 < SLOT_LANES) f.squares[sharer * SLOT_LANES / 32][i] = squares;
  }
}

// A barrier must lie between this and `load_slot_factors`.
INLINE void find_norms(const Operand& x, Factors& f) {
  if (!x.weight || x.factors) return;
#pragma unroll 1
  for (int i = threadIdx.x; i < TOKENS; i += THREADS) {
    float squares = 0;
#pragma unroll
    for (int part = 0; part < SQUARES_PARTS; part++) squares += f.squares[part][i];
    f.slots[i].norm = inverse_rms(squares, x.cols, x.epsilon);
  }
}
