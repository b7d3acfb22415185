// Element-wise work on rows of activations. A task is a row.
#include "simd.h"

KERNEL(rms_norm, NormArgs) {
  int cols = args->cols;
  const float* x = args->x + (size_t)task * cols;
  float* out = (float*)args->out + (size_t)task * cols;
  float norm = inverse_rms(x, cols, args->epsilon);
  for (int i = 0; i < cols; i += LANES) {
    Floats y = load_some(x + i, cols - i) * norm * load_some(args->weight + i, cols - i);
    if (args->accumulate) y += load_some(out + i, cols - i);
    store_some(out + i, y, cols - i);
  }
}

KERNEL(gather, GatherArgs) {
  size_t cols = args->cols;
  memcpy(args->out + task * cols, args->x + args->rows[task] * cols, cols * sizeof(float));
}

// The casts take 4,096 elements as a row.
INLINE void cast(const CastArgs* a, int task, int type) {
  int size = type == F32 ? 4 : 2, first = task * 4096, count = min(4096, a->count - first);
  for (int i = 0; i < count; i += LANES) {
    char raw[VECTOR_BYTES] = {0};
    memcpy(raw, (const char*)a->in + (size_t)(first + i) * size, min(LANES, count - i) * size);
    Halves halves;
    memcpy(&halves, raw, sizeof halves);
    Floats wide = type == F32   ? load(raw)
                  : type == F16 ? widen_f16(halves)
                                : (Floats)(__builtin_convertvector(halves, Words) << 16);
    store_some(a->out + first + i, wide + a->offset, count - i);
  }
}

KERNEL(cast_bf16, CastArgs) { cast(args, task, BF16); }
KERNEL(cast_f16, CastArgs) { cast(args, task, F16); }
KERNEL(cast_f32, CastArgs) { cast(args, task, F32); }
