// The vision tower's own kernels. A task is a patch.
#include "simd.h"

KERNEL(cut_patches, CutPatchesArgs) {
  size_t side = args->side, patch = args->patch, grid = side / patch;
  const float* corner = args->image + (task / grid * side + task % grid) * patch;
  float* out = args->out + task * args->channels * patch * patch;
  for (size_t line = 0; line < args->channels * patch; line++) {
    const float* from = corner + (line / patch * side + line % patch) * side;
    memcpy(out + line * patch, from, patch * sizeof(float));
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
