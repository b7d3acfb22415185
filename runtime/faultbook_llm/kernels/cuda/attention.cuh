// What the attention kernels share. WIDTH is the padded head size.
#pragma once

#include "operand.cuh"
#include "pages.cuh"

// One query's attention over some of its keys: a weighted sum, not yet divided by its total.
struct __align__(16) Part {
  float sums[WIDTH], top, total;
};

// Writes four dimensions of a result. A token that only pads the step has seen no key. Any other
// whose total is zero had a query that overflowed, and gets NaN.
INLINE void write_out(const AttentionArgs& a, int token, int head, int dim, float4 sums, float top,
                      float total) {
  const PagedCache& c = a.cache;
  int size = c.head_size, col = head * size + dim, count = min(4, size - dim);
  float sink = a.sinks ? power_of_two(a.sinks[head] * 1.44269504f - top) : 0;
  float scale = 1 / ((total + sink) * c.value_scale);
  if (total == 0) scale = c.positions[token] < 0 ? 0 : NAN;
  float y[4] = {sums.x * scale, sums.y * scale, sums.z * scale, sums.w * scale};
  if (a.qkv.query_stride > size) {
    const float* gate = query_of(a, token, head) + size + dim;
#pragma unroll
    for (int i = 0; i < 4; i++) y[i] /= i < count ? 1 + expf(-gate[i]) : 1;
  }
  if (a.out) store_floats(a.out + (size_t)token * c.heads * size + col, count, y);
  store_operand(a.next, token, col, count, y);
}
