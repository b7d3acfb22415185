// A warp's part of one step of gemm.cu: TILES tiles of weights times WARP_TOKENS slots of x.
//
// Weights are the MMA's rows and slots its columns, so eight slots cost the same as one. Both are
// in shared memory.
#pragma once

#include "staged_weights.cuh"
#include "tensor_cores.cuh"

// A share of 64 by 64 takes the fewest reads that the registers allow.
constexpr int WARP_TOKENS = TOKENS < 64 ? TOKENS : 64;
constexpr int TILES = LINES / 16 * (TOKENS / WARP_TOKENS) / (WARPS / PARTS);
constexpr int OCTETS = (WARP_TOKENS + 7) / 8;
// A stage's alignment, and how many stages are being read at once.
constexpr int ALIGN = 128, BUSY_STAGES = 1;

using Sums = float[TILES][OCTETS][4];

struct Multiplier {
  StagedWeights<TILES> weights;
  // Where the lane's row of x is in the ring's first stage, for even blocks and for odd ones.
  unsigned x, odd_x;

  __device__ Multiplier(unsigned first_tile, unsigned first_slot) : weights(first_tile) {
    unsigned lane = threadIdx.x % 32, slot = lane % min(TOKENS, 8);
    x = kept(first_slot + slot * 128 + (lane / 8 ^ slot) * 16);
    odd_x = kept(x ^ 64);
  }

  // A warp's own MMAs see its copies, and finish in order, so these two have nothing to do.
  __device__ void publish_copies() const {}
  __device__ void finish(Sums&) const {}

  // The B operands of a block's two MMAs, for eight slots.
  __device__ void load_x(unsigned stage, int block, int octet, unsigned* out) const {
    load_matrices((block % 2 ? odd_x : x) + stage + block / 2 * SLAB_BYTES + octet * 1024, out);
  }

#if GROUP > 1 && !NVFP4 && TOKENS <= 16

  uint4 less = {kept(exact_pair(-OFFSET)), kept(exact_pair(-OFFSET)), kept(exact_pair(-OFFSET)),
                kept(exact_pair(-OFFSET))};

  // With few slots it is less work to scale each group's sums than each weight. Those sums start
  // from -OFFSET times the group's sum of x, which cancels the codes' offset and also meets the
  // bias.
  __device__ void add(unsigned stage, Sums& sums) {
    unsigned inputs[(GROUP + 31) / 32][OCTETS][4];
    weights.load(stage, 0);
#pragma unroll
    for (int group = 0; group < STEP_GROUPS; group++) {
      constexpr int DEPTH = GROUP / 16;
      auto input = [&](int k, int n) { return inputs[k % DEPTH / 2][n] + k % 2 * 2; };
      float totals[OCTETS][4] = {};
#pragma unroll
      for (int i = 0; i < DEPTH * OCTETS; i++) {
        int k = group * DEPTH + i / OCTETS, n = i % OCTETS;
        if (k % 2 == 0) load_x(stage, k / 2, n, input(k, n));
        if (OFFSET) multiply_add<BF16>(less, input(k, n), totals[n]);
      }
      Sums dots;
#pragma unroll
      for (int i = 0; i < TILES * OCTETS * 4; i++) {
        dots[i / 4 / OCTETS][i / 4 % OCTETS][i % 4] = totals[i / 4 % OCTETS][i % 4];
      }
#pragma unroll
      for (int i = 0; i < DEPTH * PLANES * TILES; i++) {
        int m = i % TILES, plane = i / TILES % PLANES, k = group * DEPTH + i / TILES / PLANES;
        const LaneShare& s = weights.shares[m];
        uint4 codes = {levels(s, 0, 2 * k, plane), levels(s, 1, 2 * k, plane),
                       levels(s, 0, 2 * k + 1, plane), levels(s, 1, 2 * k + 1, plane)};
#pragma unroll
        for (int n = 0; n < OCTETS; n++) multiply_add<BF16>(codes, input(k, n), dots[m][n]);
      }
#pragma unroll
      for (int i = 0; i < TILES * OCTETS * 4; i++) {
        int m = i / 4 / OCTETS, n = i / 4 % OCTETS, j = i % 4;
        if (j % 2 >= TOKENS) continue;
        float2 factors = scale_and_bias(weights.shares[m], j / 2, group, BIASES ? -1 / OFFSET : 1);
        if (BIASES) sums[m][n][j] = fmaf(totals[n][j], factors.y, sums[m][n][j]);
        sums[m][n][j] = fmaf(dots[m][n][j], factors.x, sums[m][n][j]);
      }
    }
  }

#else

  __device__ void add(unsigned stage, Sums& sums) {
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      uint4 fragments[2 * TILES];
      weights.load_fragments(stage, block, fragments);
#pragma unroll
      for (int n = 0; n < OCTETS; n++) {
        unsigned inputs[4];
        load_x(stage, block, n, inputs);
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++) {
          multiply_add<OPERAND>(fragments[i], inputs + i / TILES * 2, sums[i % TILES][n]);
        }
      }
    }
  }

#endif
};
