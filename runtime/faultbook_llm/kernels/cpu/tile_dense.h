// The register tile for floats: a panel times `n` rows of float32 activations, or of bfloat16 ones
// where the weights are PAIRED.
#pragma once

#include "panel.h"

// Two sums for each slot, two weights and a broadcast must fit the registers.
#define TILE_SLOTS (REGISTERS == 16 ? 6 : 8)
#define SPAN_COLS LANES

#if PAIRED

typedef struct {
  Halves values;
} __attribute__((packed)) Span;

INLINE void store_span(Span* span, const Floats values[]) {
  span->values = (Halves)_mm512_cvtneps_pbh(values[0]);
}

INLINE Floats load_weights(const char* at, int half) { return load(at + half * VECTOR_BYTES); }

INLINE Floats dot(Floats sums, Floats weights, Ints x) {
  return _mm512_dpbf16_ps(sums, (__m512bh)weights, (__m512bh)x);
}

#else

typedef struct {
  float values[LANES];
} Span;

INLINE void store_span(Span* span, const Floats values[]) { store(span, values[0]); }
INLINE Floats load_weights(const char* at, int half) { return load_strip(FORMAT, at, half); }
INLINE Floats dot(Floats sums, Floats weights, Ints x) { return mul_add(weights, (Floats)x, sums); }

#endif

// Gives the sums over words `first` up to `end` of x. A word is one float32, or two bfloat16.
INLINE void multiply_words(Panels w, const char* const x[], size_t first, size_t end, int n,
                           Floats out[][2]) {
  enum { WORD_BYTES = STRIP_BYTES * (1 + PAIRED) };
  Floats sums[TILE_SLOTS][2];
  UNROLL for (int t = 0; t < w.count * n; t++) sums[t][0] = sums[t][1] = splat(0);
  _Pragma("GCC unroll 2") for (size_t k = first; k < end; k++, w.at += WORD_BYTES) {
    UNROLL for (int p = 0; p < w.count; p++) {
      const char* at = w.at + p * w.stride;
      prefetch(at, WORD_BYTES, n);
      Floats low = load_weights(at, 0), high = load_weights(at, 1);
      UNROLL for (int t = 0; t < n; t++) {
        Ints word = splat_word(x[t] + 4 * k);
        sums[p + t][0] = dot(sums[p + t][0], low, word);
        sums[p + t][1] = dot(sums[p + t][1], high, word);
      }
    }
  }
  UNROLL for (int t = 0; t < w.count * n; t++) out[t][0] = sums[t][0], out[t][1] = sums[t][1];
}

INLINE void multiply_tile(Panels w, const char* const x[], int cols, int n, Floats out[][2]) {
  if (!SCALED) return multiply_words(w, x, 0, ceil_div(cols, 1 + PAIRED), n, out);
  UNROLL for (int t = 0; t < w.count * n; t++) out[t][0] = out[t][1] = splat(0);
  for (int col = 0; col < cols; col += STEP, w.at += STEP_BYTES) {
    Floats sums[TILE_SLOTS][2];
    multiply_words((Panels){w.at + HEADER_BYTES, w.stride, w.count}, x, col, col + STEP, n, sums);
    UNROLL for (int h = 0; h < 2; h++) {
      UNROLL for (int t = 0; t < w.count * n; t++) {
        out[t][h] = mul_add(sums[t][h], load_scales(w.at + t / n * w.stride, 0, h), out[t][h]);
      }
    }
  }
}
