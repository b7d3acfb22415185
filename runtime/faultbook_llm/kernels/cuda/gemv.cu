// out = x W^T for a few slots, on tensor cores. It is bound by memory, so it does as little as it
// can for each byte of weights.
//
// Weights are the MMA's 16 rows and slots its 8 columns, so eight slots cost the same as one. The
// warps take the steps in turn, straight from global memory into registers, and meet once at the
// end. Each refills a step's registers as soon as it has used them.
#include "product.cuh"
#include "tensor_cores.cuh"

constexpr int TILES = LINES / 16, OCTETS = TOKENS / 8;
constexpr int STEP_REGISTERS = TILES * (CODE_WORDS + SCALE_WORDS) + OCTETS * BLOCKS * 4;
// Steps in flight: two, unless one is 64 bytes already and two would leave too few registers.
constexpr int DEPTH =
    TILES * CODE_WORDS < 16 && OCTETS == 1 || STEP_REGISTERS <= 32 * OCTETS + (QUANTIZED ? 0 : 8)
        ? 2
        : 1;
// Steps in one pass of the loop, which share the cost of moving the pointers.
constexpr int PASS = OCTETS == 1 ? 2 * DEPTH : DEPTH;
// Left to itself the compiler takes more, and fewer blocks then fit a multiprocessor.
constexpr int NEEDED = DEPTH * STEP_REGISTERS + 16 * TILES * OCTETS + 16;
// Groups of 32, and GPUs from sm_100 on, spill at 192.
constexpr bool FITS_192 =
    NEEDED <= 192 && DEPTH == 2 && OCTETS == 2 && GROUP != 32 && __CUDA_ARCH__ < 1000;
constexpr int REGISTERS = NEEDED <= 112 && STEP < 256 ? 128 : FITS_192 ? 192 : 255;

struct Loaded {
  LaneShare weights[TILES];
  unsigned x[OCTETS][BLOCKS * 4];
};

using Sums = float[TILES][OCTETS][4];

// An MMA mixes a block's two groups of 16, so those scale their weights.
#if GROUP >= 32

// The scale and the bias apply to each group's sums, and not to each weight. An MMA with ones gives
// the group's sum of x, which meets the bias and cancels the codes' offset.
INLINE void accumulate(const Loaded& in, uint4 ones, Sums& sums) {
#pragma unroll
  for (int group = 0; group < STEP / GROUP; group++) {
    float totals[OCTETS][4] = {};
    Sums dots = {};
#pragma unroll
    for (int k = group * GROUP / 16; k < (group + 1) * GROUP / 16; k++) {
#pragma unroll
      for (int n = 0; n < OCTETS * (FORMAT == AFFINE); n++)
        multiply_add<BF16>(ones, in.x[n] + 2 * k, totals[n]);
#pragma unroll
      for (int i = 0; i < TILES * PLANES; i++) {
        int m = i % TILES, plane = i / TILES;
        const LaneShare& s = in.weights[m];
        uint4 codes = {levels(s, 0, 2 * k, plane), levels(s, 1, 2 * k, plane),
                       levels(s, 0, 2 * k + 1, plane), levels(s, 1, 2 * k + 1, plane)};
#pragma unroll
        for (int n = 0; n < OCTETS; n++) multiply_add<BF16>(codes, in.x[n] + 2 * k, dots[m][n]);
      }
    }
#pragma unroll
    for (int i = 0; i < TILES * OCTETS * 4; i++) {
      int m = i / 4 / OCTETS, n = i / 4 % OCTETS, j = i % 4;
      float2 factors = scale_and_bias(in.weights[m], j / 2, group);
      float bias = fmaf(factors.x, -OFFSET, factors.y);
      if (FORMAT == AFFINE) sums[m][n][j] = fmaf(totals[n][j], bias, sums[m][n][j]);
      sums[m][n][j] = fmaf(dots[m][n][j], factors.x, sums[m][n][j]);
    }
  }
}

#else

INLINE void accumulate(const Loaded& in, uint4, Sums& sums) {
#pragma unroll
  for (int i = 0; i < STEP / 16 * TILES; i++) {
    int k = i / TILES, m = i % TILES;
    uint4 weights = fragment(in.weights[m], k);
#pragma unroll
    for (int n = 0; n < OCTETS; n++) {
      multiply_add<OPERAND>(weights, in.x[n] + 2 * k, sums[m][n]);
    }
  }
}

#endif

extern "C" __global__ __maxnreg__(REGISTERS) void gemv(const CudaProductArgs a) {
  __shared__ __align__(16) float staged[WARPS][TOKENS * LINES];
  __shared__ float norms[TOKENS];
  Slots slots(a);
  if (slots.count() <= 0) return;
  const Matrix& w = a.w;
  int lane = threadIdx.x % 32, warp = warp_index();

  Tile tiles[TILES];
  const unsigned short* x[OCTETS];
#pragma unroll
  for (int m = 0; m < TILES; m++)
    tiles[m] = Tile(w, slots.expert, blockIdx.y * LINES + 16 * m, lane);
#pragma unroll
  for (int n = 0; n < OCTETS; n++) x[n] = slots.x<unsigned short>(8 * n + lane / 4) + lane % 4 * 8;
  auto skip = [&](int steps) {
#pragma unroll
    for (int m = 0; m < TILES; m++) tiles[m].skip(steps);
#pragma unroll
    for (int n = 0; n < OCTETS; n++) x[n] += steps * STEP;
  };
  auto fetch = [&](int step, Loaded& out) {
#pragma unroll
    for (int m = 0; m < TILES; m++) tiles[m].fetch(step, out.weights[m]);
#pragma unroll
    for (int i = 0; i < OCTETS * BLOCKS; i++) {
      load_words<4>(x[i / BLOCKS] + step * STEP + i % BLOCKS * 32,
                    out.x[i / BLOCKS] + i % BLOCKS * 4);
    }
  };

  Loaded ring[DEPTH];
  int left = ceil_div(ceil_div(w.cols, STEP) - warp, WARPS);
  skip(warp);
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    if (i < left) fetch(i * WARPS, ring[i]);
  }
  find_norms(slots, norms);
  Sums sums = {};
  unsigned one = exact_pair(1);
  uint4 ones = {uniform(one, 0), uniform(one, 1), uniform(one, 2), uniform(one, 3)};
  // A branch after each step keeps the compiler from putting its refill off until after the next.
  [&] {
#pragma unroll 1
    for (; left > 0; left -= PASS, skip(PASS * WARPS)) {
#pragma unroll
      for (int i = 0; i < PASS; i++) {
        if (i >= left) return;
        accumulate(ring[i % DEPTH], ones, sums);
        if (i + DEPTH < left) fetch((i + DEPTH) * WARPS, ring[i % DEPTH]);
      }
    }
  }();

#pragma unroll
  for (int i = 0; i < TILES * OCTETS; i++) {
    int m = i / OCTETS, n = i % OCTETS;
    stage_fragment(staged[warp], 8 * n, 16 * m, LINES, sums[m][n]);
  }
  finish_split(a, staged, norms);
}
