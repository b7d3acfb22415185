// The vision tower's own kernels. A block is a patch, and its threads take the row in turn.
#include "common.cuh"

KERNEL(128) cut_patches(const CutPatchesArgs a) {
  int grid = a.side / a.patch, cols = a.channels * a.patch * a.patch;
  int top = blockIdx.x / grid * a.patch, left = blockIdx.x % grid * a.patch;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) {
    size_t channel = i / (a.patch * a.patch), y = top + i / a.patch % a.patch;
    a.out[(size_t)blockIdx.x * cols + i] =
        a.image[(channel * a.side + y) * a.side + left + i % a.patch];
  }
}
