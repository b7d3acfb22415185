// out = x W^T in float32, for the GPUs and the weights that tensor cores cannot serve.
// The warps take the steps in turn and meet at the end. A lane multiplies its own share of each
// step, two lines of each tile, by every slot.
#include "epilogue.cuh"

constexpr int TILES = LINES / 16;

KERNEL(THREADS) plain_gemm(const CudaProductArgs a) {
  __shared__ __align__(16) float staged[WARPS][STAGED];
  __shared__ Factors factors;
  Slots slots(a);
  if (slots.count() <= 0) return;
  const Matrix& w = a.w;
  int lane = threadIdx.x % 32, warp = warp_index();
  const float2* x[TOKENS];
#pragma unroll
  for (int n = 0; n < TOKENS; n++) {
    x[n] = (const float2*)a.x.data + (size_t)slots.x_row(n) * a.x.stride / 2 + lane % 4;
  }
  load_line_factors(slots, factors);
  load_slot_factors(slots, factors);

  float sums[TOKENS][2 * TILES] = {};
#pragma unroll 1
  for (int step = warp; step * STEP < w.cols; step += WARPS) {
    LaneShare weights[TILES];
#pragma unroll
    for (int m = 0; m < TILES; m++) {
      const char* tile = tile_of(w, slots.expert, blockIdx.y * LINES + 16 * m);
      weights[m] = load_share(tile + step * STEP_BYTES, lane);
    }
#pragma unroll
    for (int pair = 0; pair < STEP / 8; pair++) {
#pragma unroll
      for (int n = 0; n < TOKENS; n++) {
        float2 in = x[n][step * (STEP / 2) + 4 * pair];
#pragma unroll
        for (int r = 0; r < 2 * TILES; r++) {
          float2 v = values(weights[r / 2], r % 2, pair);
          sums[n][r] = fmaf(v.y, in.y, fmaf(v.x, in.x, sums[n][r]));
        }
      }
      if (pair % 2) keep_loads_apart();
    }
  }

#pragma unroll
  for (int i = 0; i < TOKENS * 2 * TILES; i++) {
    int n = i % TOKENS, r = i / TOKENS;
    float sum = warp_sum<4>(sums[n][r]);
    if (lane % 4 == 0) staged[warp][n * PITCH + 8 * r + lane / 4] = sum;
  }
  __syncthreads();
  find_norms(a.x, factors);
  finish(a, factors, staged[0]);
}
