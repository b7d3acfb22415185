// out = x W^T in float32, for the GPUs and the weights that tensor cores cannot serve, with
// RMSNorm before and the bias, gate or residual after.
// A block takes 128 rows and 32 slots of expert blockIdx.z, 32 columns at a time through shared
// memory. A warp takes 8 slots and a lane 4 rows, so each thread keeps 32 sums.
#include "epilogue.cuh"

constexpr int THREADS = 128;
constexpr int LINES = 128, SLOTS = 32, DEPTH = 32;

KERNEL(THREADS) gemm(const LinearArgs a) {
  __shared__ __align__(16) float weights[DEPTH][LINES];
  // The padding spreads the four threads that stage one slot over the banks.
  __shared__ __align__(16) float inputs[DEPTH][SLOTS + 8];
  __shared__ float norms[SLOTS];

  int expert = blockIdx.z, cols = a.w.cols;
  Segment segment(a, expert, blockIdx.x, SLOTS);
  int count = segment.count, first_line = blockIdx.y * LINES;
  if (count <= 0) return;

  int lane = threadIdx.x % 32, warp_first = threadIdx.x / 32 * 8;
  int staged = threadIdx.x / 4;
  const float* x =
      (const float*)a.x + (size_t)(segment.slot(min(staged, count - 1)) / a.fanout) * cols;

  float sums[8][4] = {}, squares = 0;
  for (int base = 0; base < cols; base += DEPTH) {
    int depth = min(DEPTH, cols - base);
    for (int k = 0; k < depth; k += CHUNK) {
      float values[CHUNK];
      decode(fetch(a.w, expert, first_line + threadIdx.x, base + k), values);
#pragma unroll
      for (int i = 0; i < CHUNK; i++) weights[k + i][threadIdx.x] = values[i];
    }
    for (int k = threadIdx.x % 4; k < depth; k += 4) {
      float value = x[base + k];
      squares = fmaf(value, value, squares);
      inputs[k][staged] = a.norm ? value * __ldg(a.norm + base + k) : value;
    }
    __syncthreads();
    if (warp_first < count) {
#pragma unroll 2
      for (int k = 0; k < depth; k++) {
        float4 w = load_shared_four(&weights[k][4 * lane]);
        float4 low = load_shared_four(&inputs[k][warp_first]);
        float4 high = load_shared_four(&inputs[k][warp_first + 4]);
        float values[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
        for (int s = 0; s < 8; s++) {
          sums[s][0] = fmaf(w.x, values[s], sums[s][0]);
          sums[s][1] = fmaf(w.y, values[s], sums[s][1]);
          sums[s][2] = fmaf(w.z, values[s], sums[s][2]);
          sums[s][3] = fmaf(w.w, values[s], sums[s][3]);
        }
      }
    }
    __syncthreads();
  }

  // The sums pass through shared memory, so that one compact loop can finish them all.
  squares = warp_sum<4>(squares);
  if (threadIdx.x % 4 == 0) norms[staged] = a.norm ? inverse_rms(squares, cols, a.epsilon) : 1.0f;
  static_assert(SLOTS <= DEPTH, "the sums reuse the weight tile");
#pragma unroll
  for (int s = 0; s < 8; s++) {
    *(float4*)&weights[warp_first + s][4 * lane] = {sums[s][0], sums[s][1], sums[s][2], sums[s][3]};
  }
  __syncthreads();
  int line = threadIdx.x % 64 * 2;
#pragma unroll 1
  for (int i = threadIdx.x / 64; i < count; i += 2) {
    float2 pair = *(const float2*)&weights[i][line];
    finish_pair(a, expert, segment.slot(i), first_line + line, pair.x * norms[i],
                pair.y * norms[i]);
  }
}
