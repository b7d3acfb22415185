// The register tile for dense weights: `panels` panels, `stride` bytes apart, times `n` rows of
// float32 activations.
#pragma once

#include "panel.h"

// Twelve accumulators, two weights and a broadcast fill AVX2's sixteen registers.
#define TILE_SLOTS 6
#define PREFETCH_BYTES 2048

INLINE void multiply_tile(const char* w, size_t stride, const char* const x[], int cols, int panels,
                          int n, Floats out[][2]) {
  Floats sums[TILE_SLOTS][2];
  UNROLL for (int i = 0; i < panels * n; i++) sums[i][0] = sums[i][1] = splat(0);
  _Pragma("GCC unroll 2") for (ptrdiff_t k = 0; k < cols; k++, w += STRIP_BYTES) {
    UNROLL for (int p = 0; p < panels; p++) {
      __builtin_prefetch(w + p * stride + PREFETCH_BYTES);
      Floats strip[2];
      load_strip(FORMAT, w + p * stride, strip);
      UNROLL for (int t = 0; t < n; t++) {
        Floats value = splat(((const float*)x[t])[k]);
        sums[p * n + t][0] = mul_add(strip[0], value, sums[p * n + t][0]);
        sums[p * n + t][1] = mul_add(strip[1], value, sums[p * n + t][1]);
      }
    }
  }
  UNROLL for (int i = 0; i < panels * n; i++) out[i][0] = sums[i][0], out[i][1] = sums[i][1];
}
