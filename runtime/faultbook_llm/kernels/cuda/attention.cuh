// What the attention kernels share. WIDTH is the padded head size.
#pragma once

#include "operand.cuh"
#include "pages.cuh"

// One query's attention over some of its keys: a weighted sum, not yet divided by its total.
struct __align__(16) Part {
  float sums[WIDTH], top, total;
};

// Writes four dimensions of a result. A token that only pads the step has seen no key.
INLINE void write_out(const AttentionArgs& a, int token, int head, int dim, float4 sums, float top,
                      float total) {
  int size = a.cache.head_size, col = head * size + dim, count = min(4, size - dim);
  float sink = a.sinks ? power_of_two(a.sinks[head] * 1.44269504f - top) : 0;
  float scale = total == 0 ? 0 : 1 / (total + sink);
  const float* gate = query_of(a, token, head) + size + dim;
  float y[4] = {sums.x * scale, sums.y * scale, sums.z * scale, sums.w * scale};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count) continue;
    if (a.qkv.query_stride > size) y[i] /= 1 + expf(-gate[i]);
    a.out[(size_t)token * a.cache.heads * size + col + i] = y[i];
  }
  store_operand(a.next, token, col, count, y);
}
