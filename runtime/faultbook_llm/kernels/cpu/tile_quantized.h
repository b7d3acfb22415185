// The register tile for integer codes: a panel times `n` rows of int8 activations. A span's
// products are summed exactly in int32, then scaled once.
#pragma once

#include "dot.h"

#define TILE_SLOTS (REGISTERS / 4)

// Columns whose activations share a scale: a group, but no more than keeps the rounding small.
#define SPAN_COLS (GROUP < 64 ? GROUP : 64)
#define SPANS (STEP / SPAN_COLS)
// The spans that one pass of the loop over a step takes: a whole block, and whole groups.
#define PASS_SPANS ((GROUP < 32 ? 32 : GROUP) / SPAN_COLS)

typedef struct {
  int8_t codes[SPAN_COLS];
  float scale;
  // The sum of the values, which meets the bias, and what cancels the levels' ZERO.
  float sum;
  int32_t start;
} Span;

INLINE void store_span(Span* span, const Floats values[]) {
  Floats top = splat(1e-30f), taint = {0}, sum = {0};
  UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) {
    top = larger(magnitude(values[i]), top);
    taint += values[i] * 0.0f;  // NaN for anything not finite, which integers cannot carry
  }
  float scale = max_lanes(top) / 127.0f, inverse = 1.0f / scale;
  UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) {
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

// Adds the products of `quads` quads from `first` on, for which the activations are at `at`.
INLINE void multiply_run(const char* codes, int first, int quads, const char* const x[], size_t at,
                         int n, Ints dots[][2]) {
  UNROLL for (int quad = 0; quad < quads; quad++) {
    Levels low = load_levels(codes, 0, first + quad), high = load_levels(codes, 1, first + quad);
    UNROLL for (int t = 0; t < n; t++) {
      Ints four = splat_word(x[t] + at + 4 * quad);
      dots[t][0] = dot(dots[t][0], low, four);
      dots[t][1] = dot(dots[t][1], high, four);
    }
  }
}

// Takes Span number `index` of a pass that starts with these blocks, and with this group of the
// strips. `at` is where the Span is in each row of x.
INLINE void multiply_span(const char* blocks, const char* strips, int group, int index,
                          const char* const x[], size_t at, int n, Floats sums[][2]) {
  // A pass of the loop takes whole bytes of codes, and whole runs.
  enum { WHOLE = BITS % 2 ? 8 : 4, WANTED = WHOLE > DOT_RUN ? WHOLE : DOT_RUN };
  enum {
    QUADS = WANTED < SPAN_COLS / 4 ? WANTED : SPAN_COLS / 4,
    RUN = DOT_RUN < QUADS ? DOT_RUN : QUADS
  };
  enum { PASS_BYTES = QUADS * BITS * PANEL / 2 };
  Ints dots[TILE_SLOTS][2];
  UNROLL for (int t = 0; t < n; t++) {
    dots[t][0] = dots[t][1] = ZERO ? splat_word(x[t] + at + offsetof(Span, start)) : (Ints){0};
  }
  ROLLED for (size_t pass = 0; pass < SPAN_COLS / 4 / QUADS; pass++) {
    const char* codes = blocks + pass * PASS_BYTES;
    prefetch(codes + index * SPAN_COLS * BITS * PANEL / 8, PASS_BYTES, n);
    UNROLL for (int quad = 0; quad < QUADS; quad += RUN) {
      size_t from = at + 4 * (pass * QUADS + quad);
#ifdef NARROW_DOTS
      Ints narrow[TILE_SLOTS][2] = {{{0}}};
      multiply_run(codes, index * SPAN_COLS / 4 + quad, RUN, x, from, n, narrow);
      UNROLL for (int i = 0; i < 2 * n; i++) dots[i / 2][i % 2] += widen_dots(narrow[i / 2][i % 2]);
#else
      multiply_run(codes, index * SPAN_COLS / 4 + quad, RUN, x, from, n, dots);
#endif
    }
  }
  UNROLL for (int h = 0; h < 2; h++) {
    Floats scales = load_scales(strips, group + index * SPAN_COLS / GROUP, h);
    Floats biases = BIASES ? load_biases(strips, group + index * SPAN_COLS / GROUP, h) : splat(0);
    UNROLL for (int t = 0; t < n; t++) {
      const Span* span = (const Span*)(x[t] + at);
      Floats sum = BIASES ? mul_add(biases, splat(span->sum), sums[t][h]) : sums[t][h];
      sums[t][h] = mul_add(__builtin_convertvector(dots[t][h], Floats) * span->scale, scales, sum);
    }
  }
  // The sums stay in memory, or the compiler would give them the registers that the dots need.
  if (4 * n >= REGISTERS - 4) __asm__ volatile("" ::: "memory");
}

INLINE void multiply_tile(Panels w, const char* const x[], int cols, int n, Floats out[][2]) {
  UNROLL for (int t = 0; t < w.count * n; t++) out[t][0] = out[t][1] = splat(0);
  size_t end = step_count(cols) * SPANS * sizeof(Span);
  for (size_t at = 0; at < end; at += SPANS * sizeof(Span), w.at += STEP_BYTES) {
    ROLLED for (int p = 0; p < w.count; p++) {
      const char* step = w.at + p * w.stride;
      touch_header(step, n);
      Multiplied room;
      const char* strips = strips_of(step, room);
      ROLLED for (size_t first = 0; first < SPANS; first += PASS_SPANS) {
        const char* blocks = step + HEADER_BYTES + first * (SPAN_COLS * BITS * PANEL / 8);
        UNROLL for (int i = 0; i < PASS_SPANS; i++) {
          multiply_span(blocks, strips, first * SPAN_COLS / GROUP, i, x,
                        at + (first + i) * sizeof(Span), n, out + p);
        }
      }
    }
  }
}
