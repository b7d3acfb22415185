// The vision towers' own kernels. A task is a row.
#include "simd.h"

KERNEL(clip, ClipArgs) {
  int cols = args->cols;
  size_t first = (size_t)task * cols;
  Floats low = splat(args->low ? *args->low : -INFINITY);
  Floats high = splat(args->high ? *args->high : INFINITY);
  for (int i = 0; i < cols; i += LANES) {
    // Clipping by comparison lets a NaN through.
    Floats y = load_some(args->x + first + i, cols - i);
    y = pick(y < low, low, y), y = pick(y > high, high, y);
    if (args->gate) {
      Floats g = load_some(args->gate + first + i, cols - i);
      y *= g / (1.0f + exponential(-1.59576912f * (g + 0.044715f * g * g * g)));
    }
    store_some(args->out + (size_t)task * args->out_stride + i, y, cols - i);
  }
}

KERNEL(blend, BlendArgs) {
  size_t first = (size_t)task * args->cols;
  for (int i = 0; i < args->cols; i++) {
    args->out[first + i] += args->x[first + i] * args->weights[task];
  }
}

KERNEL(standardize, StandardizeArgs) {
  float* x = args->x + (size_t)task * args->cols;
  for (int i = 0; i < args->cols; i++) {
    x[i] = (x[i] * args->multiplier - args->bias[i]) * args->scale[i];
  }
}
