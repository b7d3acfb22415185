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
// After the tile, which defines TILE_SLOTS.
#include "epilogue.h"

#define HAS_OUTLIERS (FORMAT == AFFINE && BITS == 8)
#if HAS_OUTLIERS
#include "outliers.h"
#endif

INLINE size_t spans_bytes(int cols) { return step_count(cols) * (STEP / SPAN_COLS) * sizeof(Span); }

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
      int n = min(size, last - at);
      const char* x[TILE_SLOTS];
      float* outs[TILE_SLOTS];
      for (int t = 0; t < n; t++) {
        size_t slot = args->order ? args->order[at + t] : at + t;
        size_t row = args->fanout > 1 ? slot / args->fanout : slot;
        x[t] = (const char*)args->x + row * args->x_stride;
        outs[t] = args->out + slot * args->out_stride;
        // With short rows, waiting for the output's lines would take as long as the product.
        if (n > 1) __builtin_prefetch(outs[t] + first_output(&args->w, panel), 1);
      }
      Floats sums[TILE_SLOTS][2];
      multiply(w, x, cols, n, sums);
      for (int p = 0; p < count; p++) {
#if HAS_OUTLIERS
        for (int t = 0; t < n; t++) {
          add_outliers(w.at + p * w.stride, (Outliers*)(x[t] + spans_bytes(cols)), sums[p + t]);
        }
#endif
        finish(args, expert, panel + p * apart, sums + p, outs, n);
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
