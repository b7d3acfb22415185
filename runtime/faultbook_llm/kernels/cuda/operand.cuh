// Writes rows in the form that a product reads, so that whatever makes them can do it on the way.
//
// They are in the type that the product multiplies, and padded with zeros to whole steps. RMSNorm
// is split in two: its weights are applied here, and the product divides its sums by the root mean
// square, which it works out from the sums of squares that are left for it here.
#pragma once

#include "common.cuh"

INLINE void store_element(const Operand& o, size_t index, float value) {
  if (o.type == F32) {
    ((float*)o.data)[index] = value;
  } else {
    ((unsigned short*)o.data)[index] = o.type == F16 ? narrow_f16(value) : narrow_bf16(value);
  }
}

// Takes `count` values, up to four, from `col` on. With a norm, every lane of the warp must call
// it, and each four lanes must have SQUARES_SPAN columns of one row.
INLINE void store_operand(const Operand& o, size_t row, int col, int count, const float* values) {
  if (!o.data) return;
  float squares = 0, scaled[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count) continue;
    squares = fmaf(values[i], values[i], squares);
    scaled[i] = o.weight ? values[i] * o.weight[col + i] : values[i];
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i < count) store_element(o, row * o.stride + col + i, scaled[i]);
  }
  if (count > 0 && col + count == o.cols) {
#pragma unroll 1
    for (int i = o.cols; i < o.stride; i++) store_element(o, row * o.stride + i, 0);
  }
  if (!o.weight) return;
  squares = warp_sum<4>(squares);
  if (count > 0 && col % SQUARES_SPAN == 0) {
    o.squares[row * ceil_div(o.cols, SQUARES_SPAN) + col / SQUARES_SPAN] = squares;
  }
}

// Sets out[row][col] = value(col) for a thread's four columns, and passes them on to `next`.
template <typename Value>
INLINE void store_four(float* out, const Operand& next, size_t row, int cols, int col,
                       Value value) {
  int count = min(4, cols - col);
  float values[4];
#pragma unroll
  for (int i = 0; i < 4; i++) values[i] = i < count ? value(col + i) : 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (out && i < count) out[row * cols + col + i] = values[i];
  }
  store_operand(next, row, col, count, values);
}
