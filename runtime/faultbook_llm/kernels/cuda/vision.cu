// The vision towers' own kernels. A block is a row, and its threads take the columns in turn.
#include "common.cuh"

KERNEL(128) clip(const ClipArgs a) {
  size_t first = (size_t)blockIdx.x * a.cols;
  float low = a.low ? *a.low : -INFINITY, high = a.high ? *a.high : INFINITY;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    // Clipping by comparison lets a NaN through.
    float y = a.x[first + i];
    y = y < low ? low : y, y = y > high ? high : y;
    if (a.gate) {
      float g = a.gate[first + i];
      y *= g / (1 + expf(-1.59576912f * (g + 0.044715f * g * g * g)));
    }
    a.out[(size_t)blockIdx.x * a.out_stride + i] = y;
  }
}

KERNEL(128) blend(const BlendArgs a) {
  size_t first = (size_t)blockIdx.x * a.cols;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    a.out[first + i] += a.x[first + i] * a.weights[blockIdx.x];
  }
}

KERNEL(128) standardize(const StandardizeArgs a) {
  float* x = a.x + (size_t)blockIdx.x * a.cols;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    x[i] = (x[i] * a.multiplier - a.bias[i]) * a.scale[i];
  }
}
