// out = x W^T in float32, for the GPUs and the weights that tensor cores cannot serve.
// The warps take the steps in turn and meet at the end. A lane multiplies its own share of each
// step, two lines of each tile, by every slot.
#include "product.cuh"

constexpr int TILES = LINES / 16;

KERNEL(THREADS) plain_gemm(const CudaProductArgs a) {
  __shared__ __align__(16) float staged[WARPS][TOKENS * LINES];
  __shared__ float norms[TOKENS];
  Slots slots(a);
  if (slots.count() <= 0) return;
  const Matrix& w = a.w;
  int lane = threadIdx.x % 32, warp = warp_index();
  const float* x[TOKENS];
#pragma unroll
  for (int n = 0; n < TOKENS; n++) x[n] = slots.x<float>(n) + lane % 4 * 8;
  find_norms(slots, norms);

  float sums[TOKENS][2 * TILES] = {};
#pragma unroll 1
  for (int step = warp; step * STEP < w.cols; step += WARPS) {
    LaneShare weights[TILES];
#pragma unroll
    for (int m = 0; m < TILES; m++) {
      Tile(w, slots.expert, blockIdx.y * LINES + 16 * m, lane).fetch(step, weights[m]);
    }
#pragma unroll
    for (int k = 0; k < STEP / 16; k++) {
#pragma unroll
      for (int n = 0; n < TOKENS; n++) {
        float4 in = ((const float4*)(x[n] + step * STEP + k / 2 * 32))[k % 2];
#pragma unroll
        for (int r = 0; r < 2 * TILES; r++) {
          float2 low = values(weights[r / 2], r % 2, 2 * k);
          float2 high = values(weights[r / 2], r % 2, 2 * k + 1);
          sums[n][r] = fmaf(low.y, in.y, fmaf(low.x, in.x, sums[n][r]));
          sums[n][r] = fmaf(high.y, in.w, fmaf(high.x, in.z, sums[n][r]));
        }
      }
      keep_loads_apart();
    }
  }

#pragma unroll
  for (int i = 0; i < TOKENS * 2 * TILES; i++) {
    int n = i % TOKENS, r = i / TOKENS;
    float sum = warp_sum<4>(sums[n][r]);
    if (lane % 4 == 0) staged[warp][staged_index(n, 8 * r + lane / 4, LINES)] = sum;
  }
  finish_split(a, staged, norms);
}
