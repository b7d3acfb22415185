// One large activation would take its span's whole int8 range, which costs 8-bit weights more than
// their own rounding does. So a row's outliers are taken out, and multiplied as floats. They are
// measured against their own row, so the batch changes nothing.
#pragma once

#include "tile_quantized.h"

// It follows a row's spans.
typedef struct {
  int count;
  struct {
    int col;
    float value;
  } list[];
} Outliers;

// Moves those of a span's values that are above `limit` to the list. They start at column `col`.
INLINE void take_outliers(Outliers* outliers, Floats values[], int col, float limit) {
  Floats before[SPAN_COLS / LANES];
  uint64_t found = 0;
  UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) {
    Ints large = magnitude(before[i] = values[i]) > limit;
    found |= (uint64_t)set_lanes(large) << LANES * i;
    values[i] = pick(large, splat(0), values[i]);
  }
  for (; found; found &= found - 1) {
    int i = __builtin_ctzll(found), at = outliers->count++;
    outliers->list[at].col = col + i, outliers->list[at].value = before[i / LANES][i % LANES];
  }
}

INLINE void add_outliers(const char* panel, const Outliers* outliers, Floats sums[2]) {
  Floats own[2] = {sums[0], sums[1]};
  for (int i = 0; i < outliers->count; i++) {
    unsigned col = outliers->list[i].col;
    const char* step = panel + (size_t)(col / STEP) * STEP_BYTES;
    const char* quad = step + HEADER_BYTES + col % STEP / 4 * 2 * VECTOR_BYTES;
    UNROLL for (int h = 0; h < 2; h++) {
      Words top = (Words)load_levels(quad, h, 0) << (24 - col % 4 * 8 + (Words){0});
      Ints levels = SIGNED_LEVELS ? (Ints)top >> 24 : (Ints)(top >> 24);
      Floats codes = __builtin_convertvector(levels - ZERO, Floats);
      Floats scales = load_scales(step, col % STEP / GROUP, h);
      Floats weights = BIASES ? mul_add(codes, scales, load_biases(step, col % STEP / GROUP, h))
                              : codes * scales;
      own[h] = mul_add(weights, splat(outliers->list[i].value), own[h]);
    }
  }
  sums[0] = own[0], sums[1] = own[1];
}
