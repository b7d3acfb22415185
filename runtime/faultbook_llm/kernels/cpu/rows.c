// Element-wise work on rows of activations. A task is a row.
#include "simd.h"

KERNEL(rms_norm, RmsNormArgs) {
  int cols = args->cols;
  const float* x = args->x + (size_t)task * cols;
  float* out = args->out + (size_t)task * cols;
  float norm = inverse_rms(x, cols, args->epsilon);
  for (int i = 0; i < cols; i += LANES) {
    Floats y = load_some(x + i, cols - i) * norm * load_some(args->weight + i, cols - i);
    if (args->accumulate) y += load_some(out + i, cols - i);
    store_some(out + i, args->scale ? y * *args->scale : y, cols - i);
  }
}

KERNEL(layer_norm, LayerNormArgs) {
  int cols = args->cols;
  const float* x = args->x + (size_t)task * cols;
  float* out = args->out + (size_t)task * cols;
  Floats sum = {0};
  for (int i = 0; i < cols; i += LANES) sum += load_some(x + i, cols - i);
  float mean = sum_lanes(sum) / cols;
  for (int i = 0; i < cols; i += LANES) {
    store_some(out + i, load_some(x + i, cols - i) - mean, cols - i);
  }
  float norm = inverse_rms(out, cols, args->epsilon);
  for (int i = 0; i < cols; i += LANES) {
    int n = cols - i;
    Floats y = load_some(out + i, n) * norm;
    store_some(out + i, mul_add(y, load_some(args->weight + i, n), load_some(args->bias + i, n)),
               n);
  }
}

KERNEL(pool, PoolArgs) {
  int cols = args->cols, first = args->spans[2 * task], end = args->spans[2 * task + 1];
  for (int i = 0; i < cols; i += LANES) {
    Floats sum = {0};
    for (size_t row = first; row < end; row++) sum += load_some(args->x + row * cols + i, cols - i);
    store_some(args->out + (size_t)task * cols + i, sum / (float)max(end - first, 1), cols - i);
  }
}

KERNEL(multiply, MultiplyArgs) {
  float* x = args->x + (size_t)task * args->cols;
  const float* by = args->by + (size_t)(args->rows ? args->rows[task] : task) * args->by_stride;
  for (int i = 0; i < args->cols; i++) x[i] *= by[i];
}

KERNEL(soft_cap, SoftCapArgs) {
  int count = min(CAST_ROW, args->count - task * CAST_ROW);
  float* x = args->x + (size_t)task * CAST_ROW;
  for (int i = 0; i < count; i += LANES) {
    Floats y = load_some(x + i, count - i), e = exponential(y * (2.0f / args->cap));
    // Adding zero times y keeps an overflow from being capped, and so hidden.
    store_some(x + i, (e - 1.0f) / (e + 1.0f) * args->cap + y * 0.0f, count - i);
  }
}

KERNEL(gather, GatherArgs) {
  size_t cols = args->cols;
  memcpy(args->out + task * cols, args->x + args->rows[task] * cols, cols * sizeof(float));
}

KERNEL(cast, CastArgs) {
  int type = args->type, size = type == F32 ? 4 : 2;
  int first = task * CAST_ROW, count = min(CAST_ROW, args->count - first);
  for (int i = 0; i < count; i += LANES) {
    char raw[VECTOR_BYTES] = {0};
    memcpy(raw, (const char*)args->source + (size_t)(first + i) * size,
           min(LANES, count - i) * size);
    Halves halves;
    memcpy(&halves, raw, sizeof halves);
    Floats wide = type == F32   ? load(raw)
                  : type == F16 ? widen_f16(halves)
                                : (Floats)(__builtin_convertvector(halves, Words) << 16);
    store_some(args->out + first + i, wide + args->offset, count - i);
  }
}
