// y = W x for bf16 weights: a warp per row, 16-byte loads, and a shuffle reduction.
#include <cuda_bf16.h>

extern "C" __global__ void gemv(const uint4* __restrict__ w, const float4* __restrict__ x, float* y,
                                int rows, int columns) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (int i = lane; i < columns / 8; i += 32) {
    uint4 packed = w[(size_t)row * (columns / 8) + i];
    const __nv_bfloat162* pairs = reinterpret_cast<const __nv_bfloat162*>(&packed);
    for (int half = 0; half < 2; half++) {
      float2 a = __bfloat1622float2(pairs[2 * half]), b = __bfloat1622float2(pairs[2 * half + 1]);
      float4 v = x[2 * i + half];
      sum += a.x * v.x + a.y * v.y + b.x * v.z + b.y * v.w;
    }
  }
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (lane == 0) y[row] = sum;
}
