// What every matrix product shares: which slots a block has, and what becomes of a finished sum.
#pragma once

#include "weights.cuh"

// Tile `tile` of an expert's slots, or of all the slots if they are not grouped.
struct Segment {
  const int* order;
  int first, count;

  __device__ Segment(const LinearArgs& a, int expert, int tile, int size) : order(a.order) {
    first = (order ? a.offsets[expert] : 0) + tile * size;
    count = min(size, (order ? a.offsets[expert + 1] : a.slots) - first);
  }

  __device__ int slot(int i) const { return order ? order[first + i] : first + i; }
};

INLINE float activate(int activation, float x) {
  if (activation == GELU) return 0.5f * x * (1.0f + erff(0.70710678f * x));
  float z = activation == SILU ? x : 1.59576912f * (x + 0.044715f * x * x * x);
  return x / (1.0f + expf(-z));
}

INLINE float scale_and_shift(const Matrix& w, int expert, int line, float sum) {
  size_t row = row_of(w, expert, line);
  return sum * row_scale(w, row) + (w.bias ? w.bias[row] : 0.0f);
}

// Writes the sums of the even line `line` and of the next.
INLINE void finish_pair(const LinearArgs& a, int expert, int slot, int line, float even,
                        float odd) {
  if (line >= a.w.rows) return;
  float* out = a.out + (size_t)slot * a.out_stride;
  even = scale_and_shift(a.w, expert, line, even);
  odd = scale_and_shift(a.w, expert, line + 1, odd);
  if (a.w.gated) {
    out[line / 2] = activate(a.activation, even) * odd;
    return;
  }
#pragma unroll 1
  for (int row = line; row < min(line + 2, a.w.rows); row++) {
    float y = (row == line ? even : odd) * a.multiplier;
    if (a.epilogue == ADD) y += out[row];
    if (a.epilogue == GATE) y *= activate(a.activation, out[row]);
    if (a.epilogue == ACTIVATE) y = activate(a.activation, y);
    out[row] = y;
  }
}
