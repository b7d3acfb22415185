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
