// out = x W^T for any storage, with the bias, gate and residual applied on the way out.
// A task takes a run of panels and a block of slots. One slot makes it a GEMV that streams the
// weights once; more make it a GEMM that reuses each panel from the cache. Both sum in one order.
#include "panel.h"
// After panel.h, which defines INLINE.
#include "faults.h"

#if INTEGERS
#include "tile_quantized.h"
#else
#include "tile_dense.h"
#endif

#define HAS_OUTLIERS (FORMAT == AFFINE && BITS == 8)
#if HAS_OUTLIERS
#include "outliers.h"
#endif

INLINE size_t spans_bytes(int cols) { return step_count(cols) * (STEP / SPAN_COLS) * sizeof(Span); }

INLINE Floats sigmoid(Floats x) { return 1.0f / (1.0f + exponential(-x)); }

// The normal distribution, as a ratio of polynomials that we fitted. Its error is below 2e-7.
INLINE Floats normal_cdf(Floats x) {
  const float above[] = {6.36002642e-6f, 1.64322264e-4f, 4.65085451e-3f, 0.033372283f,
                         0.398942232f};
  const float below[] = {7.24003839e-5f, 1.8589847e-3f, 0.0283787176f, 0.250317991f, 1.0f};
  Floats z = -larger(splat(-5.4f), -larger(splat(-5.4f), x)), square = z * z;
  Floats p = splat(2.3386713e-8f), q = splat(1.21659082e-6f);
  UNROLL for (int i = 0; i < 5; i++) {
    p = mul_add(p, square, splat(above[i])), q = mul_add(q, square, splat(below[i]));
  }
  return pick(x < -5.4f, splat(0), z * p / q + 0.5f);
}

INLINE Floats activate(int activation, Floats x) {
  if (activation == SILU) return x * sigmoid(x);
  if (activation == GELU_TANH) return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x));
  if (activation == GELU) return x * normal_cdf(x);
  if (activation == SQUARED_RELU) return larger(splat(0), x) * x;
  x = pick(x > 7.0f, splat(7), x);
  return x * sigmoid(1.702f * x);
}

// Clamping by comparison lets a NaN through.
INLINE Floats apply_gate(int activation, Floats gate, Floats up) {
  if (activation == CLAMPED_SILU) up = pick(up > 7.0f, splat(7), larger(splat(-7), up)) + 1.0f;
  return activate(activation, gate) * up;
}

INLINE Floats scale_and_shift(const Matrix* w, size_t row, int n, Floats y) {
  y *= HAS_ROW_SCALES ? load_some(w->row_scales + row, n) * ROW_FACTOR : splat(ROW_FACTOR);
  return w->bias ? y + load_some(w->bias + row, n) : y;
}

INLINE void finish(const CpuProductArgs* a, int expert, int panel, int slot, const Floats sums[2]) {
  const Matrix* w = &a->w;
  size_t first = (size_t)expert * w->rows;
  float* out = a->out + (size_t)slot * a->out_stride;
  if (w->gated) {
    int half = w->rows / 2, row = panel * LANES, n = half - row;
    Floats gate = scale_and_shift(w, first + row, n, sums[0]);
    Floats up = scale_and_shift(w, first + half + row, n, sums[1]);
    store_some(out + row, apply_gate(a->activation, gate, up), n);
    return;
  }
  for (int h = 0; h < 2; h++) {
    int row = panel * PANEL + h * LANES, n = w->rows - row;
    Floats y = scale_and_shift(w, first + row, n, sums[h]) * a->multiplier;
    if (a->epilogue == ADD) y += load_some(out + row, n);
    if (a->epilogue == GATE) y = apply_gate(a->activation, load_some(out + row, n), y);
    if (a->epilogue == ACTIVATE) y = activate(a->activation, y);
    store_some(out + row, y, n);
  }
}

// Each shape of tile gets code of its own, so that its loops unroll into registers.
static __attribute__((noinline)) void multiply(Panels w, const char* const x[], int cols, int slots,
                                               Floats out[][2]) {
  if (STREAMS > 1 && w.count == STREAMS)
    return multiply_tile((Panels){w.at, w.stride, STREAMS}, x, cols, 1, out);
#define TILE(n)                      \
  if (n <= TILE_SLOTS && slots == n) \
    return multiply_tile((Panels){w.at, 0, 1}, x, cols, min(n, TILE_SLOTS), out);
  TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6) TILE(7) TILE(8)
}

KERNEL(linear, CpuProductArgs) {
  int cols = args->w.cols, panels = panel_count(&args->w);
  int runs = ceil_div(panels, args->task_panels);
  int panel = task % runs * args->task_panels, end = min(panels, panel + args->task_panels);
  int block = task / runs % args->slot_blocks, segment = task / runs / args->slot_blocks;

  int expert = 0, first = 0, last = args->slots;
  if (args->order) {
    expert = segment, first = args->offsets[expert], last = args->offsets[expert + 1];
  } else if (args->experts) {
    expert = args->experts[segment], first = segment, last = segment + 1;
    if (!is_expert(&args->w, expert, args->record)) return;
  }
  first += block * args->task_slots;
  last = min(last, first + args->task_slots);
  if (first >= last) return;

  // Tiles are as even as they can be, since one with few slots makes poor use of its weights.
  int size = ceil_div(last - first, ceil_div(last - first, TILE_SLOTS));
  const char* bank = args->w.data + (size_t)expert * panels * panel_bytes(cols);
  // A lone slot takes a panel from each part of its run at once, after any that are left over.
  int apart = last - first == 1 ? (end - panel) / STREAMS : 0;
  for (; panel < end - (STREAMS - 1) * apart; panel++) {
    int count = panel < end - STREAMS * apart ? 1 : STREAMS;
    Panels w = {bank + panel * panel_bytes(cols), apart * panel_bytes(cols), count};
    for (int at = first; at < last; at += size) {
      int n = min(size, last - at), slots[TILE_SLOTS];
      const char* x[TILE_SLOTS];
      for (int t = 0; t < n; t++) {
        slots[t] = args->order ? args->order[at + t] : at + t;
        x[t] = (const char*)args->x + (size_t)(slots[t] / args->fanout) * args->x_stride;
      }
      // With short rows, waiting for the output's lines would take as long as the product.
      for (int t = 0; t < n && n > 1; t++) {
        int col = panel * (args->w.gated ? LANES : PANEL);
        __builtin_prefetch(args->out + (size_t)slots[t] * args->out_stride + col, 1);
      }
      Floats sums[TILE_SLOTS][2];
      multiply(w, x, cols, n, sums);
      for (int p = 0; p < count; p++) {
        for (int t = 0; t < n; t++) {
#if HAS_OUTLIERS
          add_outliers(w.at + p * w.stride, (Outliers*)(x[t] + spans_bytes(cols)), sums[p + t]);
#endif
          finish(args, expert, panel + p * apart, slots[t], sums[p + t]);
        }
      }
    }
  }
}

// Columns `col` and on of a row, in the matrix's order. Those past the end are zero.
static Floats load_columns(const float* row, const Matrix* w, int col) {
  if (!w->columns) return load_some(row + col, w->cols - col);
  float lanes[LANES] = {0};
  ROLLED for (int i = col; i < min(col + LANES, w->cols); i++) lanes[i - col] = row[w->columns[i]];
  return load(lanes);
}

// A span's values, after RMSNorm if there are weights.
INLINE void load_span(const PrepareRowsArgs* a, const float* x, int col, float norm, Floats out[]) {
  if (!a->w.columns && col + SPAN_COLS <= a->w.cols) {
    UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) {
      out[i] = load(x + col + LANES * i);
      if (a->weight) out[i] = out[i] * norm * load(a->weight + col + LANES * i);
    }
    return;
  }
  UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) {
    out[i] = load_columns(x, &a->w, col + LANES * i) * norm;
    if (a->weight) out[i] *= load_columns(a->weight, &a->w, col + LANES * i);
  }
}

// Writes one row of x as the tiles read it. A task is a row.
KERNEL(prepare_rows, PrepareRowsArgs) {
  // A copy, which the compiler knows that no store changes.
  const PrepareRowsArgs a = *args;
  const float* x = a.x + (size_t)task * a.w.cols;
  Span* span = (Span*)(a.out + (size_t)task * a.stride);
  float norm = a.weight ? inverse_rms(x, a.w.cols, a.epsilon) : 1.0f;
  Floats values[SPAN_COLS / LANES];
#if HAS_OUTLIERS
  Floats totals[SPAN_COLS / LANES] = {{0}};
  for (int col = 0; col < a.w.cols; col += SPAN_COLS) {
    load_span(&a, x, col, norm, values);
    UNROLL for (int i = 0; i < SPAN_COLS / LANES; i++) totals[i] += magnitude(values[i]);
  }
  UNROLL for (int i = 1; i < SPAN_COLS / LANES; i++) totals[0] += totals[i];
  // The floor keeps a mean that rounds down to zero from making outliers of all.
  float limit = sum_lanes(totals[0]) / a.w.cols * OUTLIER_RATIO + 1e-30f;
  Outliers* outliers = (Outliers*)((char*)span + spans_bytes(a.w.cols));
  outliers->count = 0;
#endif
  for (int col = 0; col < step_count(a.w.cols) * STEP; col += SPAN_COLS) {
    load_span(&a, x, col, norm, values);
#if HAS_OUTLIERS
    take_outliers(outliers, values, col, limit);
#endif
    store_span(span++, values);
  }
}
