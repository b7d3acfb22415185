// What happens to a tile's sums on their way out: the bias, the activation, the gate and the
// residual. Each stage takes all the slots before the next begins, so that their latencies overlap.
#pragma once

#include "panel.h"

INLINE Floats sigmoid(Floats x) { return 1.0f / (1.0f + exponential(-x)); }

// The normal distribution, as a ratio of polynomials that we fitted. Its error is below 2e-7.
INLINE Floats normal_cdf(Floats x) {
  const float above[] = {6.36002642e-6f, 1.64322264e-4f, 4.65085451e-3f, 0.033372283f,
                         0.398942232f};
  const float below[] = {7.24003839e-5f, 1.8589847e-3f, 0.0283787176f, 0.250317991f, 1.0f};
  // Past 5.4 the ratio stays as it is, and the result leaves [0, 1].
  Floats square = smaller(splat(5.4f * 5.4f), x * x);
  Floats p = splat(2.3386713e-8f), q = splat(1.21659082e-6f);
  UNROLL for (int i = 0; i < 5; i++) {
    p = mul_add(p, square, splat(above[i])), q = mul_add(q, square, splat(below[i]));
  }
  return smaller(splat(1), larger(splat(0), mul_add(x, p / q, splat(0.5f))));
}

INLINE Floats activate(int activation, Floats x) {
  if (activation == SILU) return x * sigmoid(x);
  if (activation == GELU_TANH) return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x));
  if (activation == GELU) return x * normal_cdf(x);
  if (activation == SQUARED_RELU) return larger(splat(0), x) * x;
  x = smaller(splat(7), x);
  return x * sigmoid(1.702f * x);
}

// Each activation gets a loop of its own.
static void activate_all(int activation, Floats x[], int slots) {
  UNROLL for (int kind = SILU; kind <= SQUARED_RELU; kind++) {
    if (activation != kind) continue;
    ROLLED for (int t = 0; t < slots; t++) x[t] = activate(kind, x[t]);
  }
}

INLINE void apply_gates(int activation, Floats gates[], Floats y[], int slots) {
  activate_all(activation, gates, slots);
  ROLLED for (int t = 0; t < slots; t++) {
    if (activation == CLAMPED_SILU) y[t] = smaller(splat(7), larger(splat(-7), y[t])) + 1;
    y[t] *= gates[t];
  }
}

// Takes one half of each slot's sums, whose first `n` lanes are the rows from `row` on.
INLINE void scale_and_shift(const Matrix* w, size_t row, int n, const Floats sums[][2], int half,
                            int slots, float multiplier, Floats y[]) {
  Floats scale = HAS_ROW_SCALES ? load_some(w->row_scales + row, n) : splat(1);
  Floats bias = w->bias ? load_some(w->bias + row, n) : splat(0);
  scale *= ROW_FACTOR * multiplier, bias *= multiplier;
  ROLLED for (int t = 0; t < slots; t++) y[t] = mul_add(sums[t][half], scale, bias);
}

// Writes the `n` outputs from column `col` on, which come from one half of a panel. If the matrix
// is gated, they come from both.
INLINE void write_outputs(const CpuProductArgs* a, int expert, int col, int n,
                          const Floats sums[][2], float* const outs[], int slots) {
  const Matrix* w = &a->w;
  size_t row = (size_t)expert * w->rows + col;
  Floats y[TILE_SLOTS], gates[TILE_SLOTS];
  if (w->gated) {
    scale_and_shift(w, row, n, sums, 0, slots, 1, gates);
    scale_and_shift(w, row + w->rows / 2, n, sums, 1, slots, 1, y);
    apply_gates(a->activation, gates, y, slots);
  } else {
    scale_and_shift(w, row, n, sums, col / LANES % 2, slots, a->multiplier, y);
    if (a->epilogue == ADD) {
      ROLLED for (int t = 0; t < slots; t++) y[t] += load_some(outs[t] + col, n);
    } else if (a->epilogue == GATE) {
      ROLLED for (int t = 0; t < slots; t++) gates[t] = load_some(outs[t] + col, n);
      apply_gates(a->activation, gates, y, slots);
    } else if (a->epilogue == ACTIVATE) {
      activate_all(a->activation, y, slots);
    }
  }
  ROLLED for (int t = 0; t < slots; t++) store_some(outs[t] + col, y[t], n);
}

// The first column of output that a panel gives.
INLINE int first_output(const Matrix* w, int panel) { return panel * (w->gated ? LANES : PANEL); }

INLINE void finish(const CpuProductArgs* a, int expert, int panel, const Floats sums[][2],
                   float* const outs[], int slots) {
  int outputs = a->w.gated ? a->w.rows / 2 : a->w.rows;
  int end = min(first_output(&a->w, panel + 1), outputs);
  for (int col = first_output(&a->w, panel); col < end; col += LANES) {
    // Whole vectors get code of their own.
    if (end - col >= LANES) {
      write_outputs(a, expert, col, LANES, sums, outs, slots);
    } else {
      write_outputs(a, expert, col, end - col, sums, outs, slots);
    }
  }
}
