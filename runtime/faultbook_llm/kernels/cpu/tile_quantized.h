// The register tile for integer codes: `panels` panels, `stride` bytes apart, times `n` rows of
// int8 activations. A group's products are summed exactly in int32, then scaled once.
#pragma once

#include "dot.h"

#define TILE_SLOTS (REGISTERS / 4)
#define PREFETCH_BYTES 2048

// A row of activations is one of these for each group.
typedef struct {
  int8_t codes[GROUP];
  float scale;
  // The sum of the values, which meets the bias, and what cancels the levels' ZERO.
  float sum;
  int32_t start;
} Span;

#define SPAN_COLS GROUP

INLINE void store_span(Span* span, const Floats values[]) {
  Floats top = splat(1e-30f), taint = {0}, sum = {0};
  UNROLL for (int i = 0; i < GROUP / LANES; i++) {
    top = larger(magnitude(values[i]), top);
    taint += values[i] * 0.0f;  // NaN for anything not finite, which integers cannot carry
  }
  float scale = max_lanes(top) / 127.0f, inverse = 1.0f / scale;
  UNROLL for (int i = 0; i < GROUP / LANES; i++) {
    Floats shifted = values[i] * inverse + ROUNDER;
    Bytes codes = narrow_bytes((Words)shifted);
    memcpy(span->codes + LANES * i, &codes, sizeof codes);
    sum += shifted - ROUNDER;
  }
  float total = sum_lanes(sum + taint);
  span->scale = isnan(total) ? NAN : scale;
  span->sum = total * scale;
  span->start = isnan(total) ? 0 : -ZERO * (int)total;
}

// Adds the products of a run of a block's quads, for which the activations are at `codes`.
INLINE void multiply_run(const char* block, int first, int quads, const char* const x[],
                         size_t codes, int n, Ints dots[][2]) {
  UNROLL for (int quad = 0; quad < quads; quad++) {
    Levels low = load_levels(block, 0, first + quad), high = load_levels(block, 1, first + quad);
    UNROLL for (int t = 0; t < n; t++) {
      Ints four = splat_word(x[t] + codes + 4 * quad);
      dots[t][0] = dot(dots[t][0], low, four);
      dots[t][1] = dot(dots[t][1], high, four);
    }
  }
}

// `at` is where the group's Span is in each row of x.
INLINE void multiply_group(const char* step, int group, const char* const x[], size_t at, int n,
                           Floats sums[][2]) {
  enum { QUADS = GROUP < 32 ? GROUP / 4 : 8, RUN = DOT_RUN < QUADS ? DOT_RUN : QUADS };
  Ints dots[TILE_SLOTS][2];
  UNROLL for (int t = 0; t < n; t++) {
    dots[t][0] = dots[t][1] = ZERO ? splat_word(x[t] + at + offsetof(Span, start)) : (Ints){0};
  }
  ROLLED for (size_t b = 0; b < STEP / 32; b++) {
    const char* block = step + HEADER_BYTES + b * BLOCK_BYTES;
    UNROLL for (int quad = 0; quad < QUADS; quad += RUN) {
      size_t codes = at + 32 * b + 4 * quad;
#ifdef NARROW_DOTS
      Ints narrow[TILE_SLOTS][2] = {{{0}}};
      multiply_run(block, group * QUADS + quad, RUN, x, codes, n, narrow);
      UNROLL for (int i = 0; i < 2 * n; i++) dots[i / 2][i % 2] += widen_dots(narrow[i / 2][i % 2]);
#else
      multiply_run(block, group * QUADS + quad, RUN, x, codes, n, dots);
#endif
    }
  }
  UNROLL for (int h = 0; h < 2; h++) {
    Floats scales = load_scales(step, group, h);
    Floats biases = BIASES ? load_biases(step, group, h) : splat(0);
    UNROLL for (int t = 0; t < n; t++) {
      const Span* span = (const Span*)(x[t] + at);
      Floats sum = BIASES ? mul_add(biases, splat(span->sum), sums[t][h]) : sums[t][h];
      sums[t][h] = mul_add(__builtin_convertvector(dots[t][h], Floats) * span->scale, scales, sum);
    }
  }
}

INLINE void multiply_tile(const char* w, size_t stride, const char* const x[], int cols, int panels,
                          int n, Floats out[][2]) {
  UNROLL for (int i = 0; i < panels * n; i++) out[i][0] = out[i][1] = splat(0);
  size_t end = step_count(cols) * GROUPS * sizeof(Span);
  for (size_t at = 0; at < end; at += GROUPS * sizeof(Span), w += STEP_BYTES) {
    ROLLED for (int p = 0; p < panels; p++) {
      const char* step = w + p * stride;
      UNROLL for (int line = 0; line < STEP_BYTES; line += 64) {
        __builtin_prefetch(step + line + PREFETCH_BYTES);
      }
      UNROLL for (int group = 0; group < GROUPS; group++) {
        multiply_group(step, group, x, at + group * sizeof(Span), n, out + p * n);
      }
    }
  }
}
