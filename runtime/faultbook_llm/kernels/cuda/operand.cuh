// Writes rows in the form that a product reads, so that whatever makes them can do it on the way.
//
// They are bfloat16, or float32 where there are no tensor cores, and padded with zeros to whole
// steps. RMSNorm is split in two: its weights are applied here, and the product divides its sums by
// the root mean square, which it works out from the sums of squares that are left for it here.
#pragma once

#include "common.cuh"

// Stores `count` of four values, all at once if their place allows that.
INLINE void store_floats(float* to, int count, const float* v) {
  if (count == 4 && (size_t)to % 16 == 0) {
    *(float4*)to = {v[0], v[1], v[2], v[3]};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i < count) to[i] = v[i];
  }
}

// The same for an operand's elements, from `index` on.
INLINE void store_elements(const Operand& o, size_t index, int count, const float* v) {
  if (o.type == F32) return store_floats((float*)o.data + index, count, v);
#if __CUDA_ARCH__ >= 800
  unsigned short* to = (unsigned short*)o.data + index;
  unsigned pairs[] = {narrow_pair<BF16>({v[0], v[1]}), narrow_pair<BF16>({v[2], v[3]})};
  if (count == 4 && index % 4 == 0) {
    *(uint2*)to = {pairs[0], pairs[1]};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i < count) to[i] = pairs[i / 2] >> i % 2 * 16;
  }
#endif
}

// Every lane of the warp must call this, and each SPAN / 4 lanes must have one span of one row.
template <int SPAN>
INLINE void store_squares(const Operand& o, size_t row, int col, bool wanted, float squares) {
  squares = warp_sum<SPAN / 4>(squares);
  if (wanted && col % SPAN == 0) o.squares[(size_t)(col / SPAN) * o.rows + row] = squares;
}

// Takes `count` values, up to four, from `col` on. With a norm, it calls `store_squares`.
template <int SPAN = SQUARES_SPAN>
INLINE void store_operand(const Operand& o, size_t row, int col, int count, const float* values) {
  if (!o.data) return;
  float squares = 0, scaled[4] = {}, zeros[4] = {};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count) continue;
    squares = fmaf(values[i], values[i], squares);
    scaled[i] = o.weight ? values[i] * o.weight[col + i] : values[i];
  }
  store_elements(o, row * o.stride + col, count, scaled);
  if (count > 0 && col + count == o.cols) {
#pragma unroll 1
    for (int i = o.cols; i < o.stride; i += 4) {
      store_elements(o, row * o.stride + i, min(4, o.stride - i), zeros);
    }
  }
  if (o.weight) store_squares<SPAN>(o, row, col, count > 0, squares);
}

// Sets out[row][col] = value(col) for a thread's four columns, and passes them on to `next`.
template <typename Value>
INLINE void store_four(float* out, const Operand& next, size_t row, int cols, int col,
                       Value value) {
  int count = min(4, cols - col);
  float values[4];
#pragma unroll
  for (int i = 0; i < 4; i++) values[i] = i < count ? value(col + i) : 0;
  if (out) store_floats(out + row * cols + col, count, values);
  store_operand(next, row, col, count, values);
}
