// What every matrix product shares: which slots a block has, and what becomes of its sums.
//
// A block takes LINES lines from blockIdx.y on, and TOKENS slots from blockIdx.x on, so
// blocks that share weights run together. blockIdx.z is the expert if the slots are grouped, and
// the slot if each has its own.
#pragma once

#include "operand.cuh"
#include "weights.cuh"

constexpr int WARPS = THREADS / 32;

struct Slots {
  const CudaProductArgs& a;
  int expert, first, end;

  __device__ Slots(const CudaProductArgs& a) : a(a), expert(blockIdx.z), first(0), end(a.slots) {
    if (a.order) {
      first = a.offsets[expert], end = a.offsets[expert + 1];
    } else if (a.experts) {
      first = blockIdx.z, end = first + 1, expert = a.experts[first];
    }
    first += blockIdx.x * TOKENS;
  }

  __device__ int count() const { return min(TOKENS, end - first); }

  // Slots past the end repeat the last, so that loads need no guard.
  __device__ int slot(int i) const {
    i = min(first + i, end - 1);
    return a.order ? a.order[i] : i;
  }

  template <typename Element>
  __device__ const Element* x(int i) const {
    return (const Element*)a.x.data + (size_t)(slot(i) / a.fanout) * a.x.stride;
  }
};

// Works out what RMSNorm still has to multiply each slot's sums by.
INLINE void find_norms(const Slots& slots, float* norms) {
  constexpr int LANES = THREADS / TOKENS < 32 ? THREADS / TOKENS : 32;
  const Operand& x = slots.a.x;
  int i = threadIdx.x / LANES, spans = ceil_div(x.cols, SQUARES_SPAN);
  if (i >= TOKENS) return;
  float norm = 1;
  if (x.weight) {
    const float* row = x.squares + (size_t)(slots.slot(i) / slots.a.fanout) * spans;
    float squares = 0;
#pragma unroll 8
    for (int span = threadIdx.x % LANES; span < spans; span += LANES) squares += row[span];
    norm = inverse_rms(warp_sum<LANES>(squares), x.cols, x.epsilon);
  }
  if (threadIdx.x % LANES == 0) norms[i] = norm;
}

// Sums pass through shared memory as [slot][line], which turns fragments into runs of a row. The
// permutation keeps both the writes and the reads off each other's banks.
INLINE int staged_index(int slot, int line, int lines) {
  return (slot * lines + line) ^ slot / 2 % 4 * 8;
}

// The accumulator of an MMA: lines `line` and 8 further, of slots `slot` and the next.
INLINE void stage_fragment(float* staged, int slot, int line, int lines, const float* sums) {
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    staged[staged_index(slot + lane % 4 * 2 + i % 2, line + lane / 4 + i / 2 * 8, lines)] = sums[i];
  }
}

// activation(x), times `up` if it is `gated`. Clamping by comparison lets a NaN through.
INLINE float activate(int activation, float x, bool gated, float up) {
  float z = activation == SILU ? x : 1.59576912f * (x + 0.044715f * x * x * x);
  if (activation == CLAMPED_SILU) {
    x = x > 7 ? 7 : x, z = 1.702f * x;
    up = (up > 7 ? 7 : up < -7 ? -7 : up) + 1;
  }
  float y = activation == GELU ? 0.5f * x * (1.0f + erff(0.70710678f * x)) : x / (1.0f + expf(-z));
  return gated ? y * up : y;
}

// Writes the sums of four lines of the block's slot `i`. A whole warp calls it, with lanes on
// consecutive lines.
INLINE void finish(const Slots& slots, int i, int line, float4 sums, float norm) {
  const CudaProductArgs& a = slots.a;
  int slot = slots.slot(i), count = i < slots.count() ? min(4, a.w.rows - line) : 0;
  int col = line, epilogue = a.epilogue;
  float y[4] = {sums.x, sums.y, sums.z, sums.w}, old[4] = {};
#pragma unroll
  for (int j = 0; j < 4; j++) {
    size_t row = row_of(a.w, slots.expert, line + j);
    y[j] = y[j] * norm * row_scale(a.w, row) + (a.w.bias ? a.w.bias[row] : 0.0f);
  }
  if (a.w.gated) {
    old[0] = y[0], old[1] = y[2], y[0] = y[1], y[1] = y[3];
    col /= 2, count /= 2, epilogue = GATE;
  }
  float* out = a.out + (size_t)slot * a.out_stride + col;
#pragma unroll
  for (int j = 0; j < 4; j++) {
    if (j < count && !a.w.gated && (epilogue == ADD || epilogue == GATE)) old[j] = out[j];
  }
#pragma unroll
  for (int j = 0; j < 4; j++) {
    if (j >= count) continue;
    y[j] *= a.multiplier;
    if (epilogue == ADD) y[j] += old[j];
    if (epilogue >= GATE) {
      y[j] = activate(a.activation, epilogue == GATE ? old[j] : y[j], epilogue == GATE, y[j]);
    }
    out[j] = y[j];
  }
  store_operand(a.next, slot, col, count, y);
}

// For kernels whose warps split the columns: adds up what they staged, and finishes it.
INLINE void finish_split(const CudaProductArgs& a, const float (*staged)[TOKENS * LINES],
                         const float* norms) {
  __syncthreads();
  if (threadIdx.x / 32 * 128 >= TOKENS * LINES) return;
  int i = threadIdx.x / (LINES / 4), line = threadIdx.x % (LINES / 4) * 4, held = i % TOKENS;
  float4 sums = {};
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) {
    float4 part = load_shared_four(staged[warp] + staged_index(held, line, LINES));
    sums.x += part.x, sums.y += part.y, sums.z += part.z, sums.w += part.w;
  }
  // The slots are looked up again, which frees their registers for the product.
  finish(Slots(a), i, blockIdx.y * LINES + line, sums, norms[held]);
}
