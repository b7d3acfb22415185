// out = x W^T for many slots, on tensor cores.
//
// A warp takes 32 lines and all of the block's slots. So no two warps want the same weights, which
// go straight from global memory into registers, a step ahead, and are decoded once. Only x passes
// through shared memory, by asynchronous copies into a ring of stages. A stage is [block of 32
// columns][slot][16 bytes], where a warp's reads and writes are both contiguous.
#include "product.cuh"
#include "tensor_cores.cuh"

constexpr int STAGES = 3, STAGE_UNITS = BLOCKS * TOKENS * 4;
constexpr int OCTETS = TOKENS / 8, COPIES = TOKENS * 4 / THREADS;
// Whether two steps of weights fit the registers. If not, they are replaced once they are used.
constexpr bool EARLY = QUANTIZED && CODE_WORDS + SCALE_WORDS <= 28;
static_assert(LINES == 32 * WARPS && WARPS * 32 * 32 * 4 <= STAGES * STAGE_UNITS * 16);

KERNEL(THREADS) gemm(const CudaProductArgs a) {
  extern __shared__ uint4 ring[];
  __shared__ float norms[TOKENS];
  Slots slots(a);
  if (slots.count() <= 0) return;
  const Matrix& w = a.w;
  int lane = threadIdx.x % 32, warp = warp_index(), steps = ceil_div(w.cols, STEP);
  int first_line = blockIdx.y * LINES + 32 * warp;

  const unsigned short* x[COPIES];
#pragma unroll
  for (int i = 0; i < COPIES; i++) {
    x[i] = slots.x<unsigned short>((i * THREADS + threadIdx.x) / 4) + lane % 4 * 8;
  }
  auto start_copies = [&](int stage, bool wanted) {
#pragma unroll
    for (int i = 0; i < COPIES; i++) {
      uint4* to = ring + stage * STAGE_UNITS + i * THREADS + threadIdx.x;
#pragma unroll
      for (int b = 0; b < BLOCKS; b++) {
        if (wanted) copy_async(to + b * TOKENS * 4, x[i] + 32 * b);
      }
      x[i] += STEP;
    }
    commit_copies();
  };
  Tile tiles[2] = {{w, slots.expert, first_line, lane}, {w, slots.expert, first_line + 16, lane}};
  LaneShare coming[2];
  auto fetch = [&](int step, int first = 0, int end = CODE_WORDS / 4) {
#pragma unroll
    for (int m = 0; m < 2; m++) tiles[m].fetch(step, coming[m], first, end);
  };

#pragma unroll
  for (int stage = 0; stage < STAGES - 1; stage++) start_copies(stage, stage < steps);
  fetch(0);
  find_norms(slots, norms);
  float sums[OCTETS][2][4] = {};
#pragma unroll 1
  for (int left = steps, stage = 0, spare = STAGES - 1; left > 0; left--) {
    LaneShare weights[2] = {coming[0], coming[1]};
    if (EARLY && left > 1) fetch(1);
    wait_for_copies<STAGES - 2>();
    // This step's stage is whole, and everyone has left the one that is about to be refilled.
    __syncthreads();
    start_copies(spare, left >= STAGES);
#pragma unroll
    for (int b = 0; b < BLOCKS; b++) {
      uint4 fragments[4];
#pragma unroll
      for (int i = 0; i < 4; i++) fragments[i] = fragment(weights[i % 2], 2 * b + i / 2);
#pragma unroll
      for (int n = 0; n < OCTETS; n++) {
        uint4 unit = load_shared_unit(ring + stage * STAGE_UNITS + (b * OCTETS + n) * 32 + lane);
        unsigned inputs[4] = {unit.x, unit.y, unit.z, unit.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
          multiply_add<OPERAND>(fragments[i], inputs + i / 2 * 2, sums[n][i % 2]);
        }
      }
      if (!QUANTIZED && left > 1) fetch(1, 2 * b, 2 * b + 2);
      if (QUANTIZED && !EARLY && b == BLOCKS - 1 && left > 1) fetch(1);
      keep_loads_apart();
    }
    tiles[0].skip(1), tiles[1].skip(1);
    spare = stage, stage = stage == STAGES - 1 ? 0 : stage + 1;
  }

  // Each warp finishes its own sums, 32 slots at a time, in what was the ring.
  __syncthreads();
  float* staged = (float*)ring + warp * 32 * 32;
#pragma unroll 1
  for (int first = 0; first < slots.count(); first += 32) {
#pragma unroll
    for (int i = 0; i < 2 * OCTETS; i++) {
      if (i / 8 * 32 == first)
        stage_fragment(staged, i / 2 % 4 * 8, i % 2 * 16, 32, sums[i / 2][i % 2]);
    }
    __syncwarp();
#pragma unroll 1
    for (int i = lane / 8; i < 32; i += 4) {
      float4 four = load_shared_four(staged + staged_index(i, lane % 8 * 4, 32));
      finish(slots, first + i, first_line + lane % 8 * 4, four, norms[first + i]);
    }
    __syncwarp();
  }
}
