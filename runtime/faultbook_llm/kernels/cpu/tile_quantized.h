// The register tile for packed weights: `panels` panels, `stride` bytes apart, times `n` rows of
// int16 activations. A group's products are summed exactly in int32 (255 * 32767 * 128 fits), then
// scaled once.
#pragma once

#include "panel.h"

#define TILE_SLOTS 4
#define PREFETCH_BYTES 1024

// Adds each lane's two codes times the two activations at `pair`.
INLINE Ints dot_pairs(Ints sum, Pairs codes, const char* pair) {
#ifdef __AVX2__
  int32_t both;
  memcpy(&both, pair, sizeof both);
  sum += (Ints)_mm256_madd_epi16((__m256i)codes, _mm256_set1_epi32(both));
  // Without this the compiler regroups the integer sums, and spills the products.
  __asm__("" : "+x"(sum));
  return sum;
#else
  int16_t x[2];
  memcpy(x, pair, sizeof x);
  return sum + ((Ints)codes & 0xffff) * x[0] + ((Ints)codes >> 16) * x[1];
#endif
}

INLINE void multiply_group(const char* step, int group, const char* const x[], int col, int cols,
                           int n, Floats sums[][2]) {
  Ints dots[TILE_SLOTS][2];
  UNROLL for (int t = 0; t < n; t++) dots[t][0] = dots[t][1] = (Ints){0};
  const int pairs = min(GROUP, 32) / 2;
  _Pragma("GCC unroll 1") for (ptrdiff_t b = 0; b < STEP / 32; b++) {
    const char* block = step + HEADER_BYTES + b * BLOCK_BYTES;
#ifdef __AVX2__
    UNROLL for (int pair = group * pairs; pair < (group + 1) * pairs; pair++) {
      Pairs low = load_codes(block, 0, pair), high = load_codes(block, 1, pair);
#else
    // Unrolled whole, this loop spills its registers and takes GCC half a minute to compile.
    Pairs codes[16][2];
    UNROLL for (int pair = group * pairs; pair < (group + 1) * pairs; pair++) {
      codes[pair][0] = load_codes(block, 0, pair), codes[pair][1] = load_codes(block, 1, pair);
    }
    _Pragma("GCC unroll 1") for (int pair = group * pairs; pair < (group + 1) * pairs; pair++) {
      Pairs low = codes[pair][0], high = codes[pair][1];
#endif
      UNROLL for (int t = 0; t < n; t++) {
        const char* at = x[t] + 2 * (col + 32 * b) + 4 * pair;
        dots[t][0] = dot_pairs(dots[t][0], low, at);
        dots[t][1] = dot_pairs(dots[t][1], high, at);
      }
    }
  }
  Floats scales[2], biases[2];
  load_group(step, group, scales, biases);
  UNROLL for (int t = 0; t < n; t++) {
    const Span* span = (const Span*)(x[t] + 2 * cols) + (unsigned)col / GROUP + group;
    UNROLL for (int h = 0; h < 2; h++) {
      Floats dot = __builtin_convertvector(dots[t][h], Floats) * span->scale;
      sums[t][h] = mul_add(dot, scales[h], mul_add(biases[h], splat(span->sum), sums[t][h]));
    }
  }
}

INLINE void multiply_tile(const char* w, size_t stride, const char* const x[], int cols, int panels,
                          int n, Floats out[][2]) {
  cols = padded_cols(cols);
  UNROLL for (int i = 0; i < panels * n; i++) out[i][0] = out[i][1] = splat(0);
  for (int col = 0; col < cols; col += STEP, w += STEP_BYTES) {
    _Pragma("GCC unroll 1") for (int p = 0; p < panels; p++) {
      const char* step = w + p * stride;
      UNROLL for (int line = 0; line < STEP_BYTES; line += 64) {
        __builtin_prefetch(step + line + PREFETCH_BYTES);
      }
      UNROLL for (int group = 0; group < STEP / GROUP; group++) {
        multiply_group(step, group, x, col, cols, n, out + p * n);
      }
    }
  }
}
