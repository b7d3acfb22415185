// A warp's part of one step of gemm.cu on Hopper: TILES tiles of weights times all the slots of x.
//
// The weights go through registers, where packed ones are unpacked while the block before them is
// being multiplied. The tensor cores read x from shared memory themselves.
#pragma once

#include "staged_weights.cuh"
#include "tensor_cores.cuh"
#include "wgmma.cuh"

constexpr int WARP_TOKENS = TOKENS, TILES = LINES / 16 / (WARPS / PARTS), OCTETS = TOKENS / 8;
// The swizzle goes by address, and a step's last MMAs still run when the next step begins.
constexpr int ALIGN = 1024, BUSY_STAGES = 2;

using Sums = float[TILES][OCTETS][4];

struct Multiplier {
  StagedWeights<TILES> weights;
  unsigned x;

  __device__ Multiplier(unsigned first_tile, unsigned x) : weights(first_tile), x(x) {}

  __device__ void publish_copies() const { fence_shared(); }

  __device__ void add(unsigned stage, Sums& sums) {
    unsigned first = (x + stage) % (1 << 18) / 16;
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      uint4 fragments[2 * TILES];
      weights.load_fragments(stage, block, fragments);
#pragma unroll
      for (uint4& fragment : fragments) pin(fragment);
      fence_registers();
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) {
        int offset = block / 2 * SLAB_BYTES + block % 2 * 64 + i / TILES * 32;
        start_multiply_add<OPERAND, TOKENS>(fragments[i], first + offset / 16, sums[i % TILES][0]);
      }
      commit_products();
      wait_for_products<1>();
    }
  }

  __device__ void finish(Sums& sums) const {
    wait_for_products<0>();
#pragma unroll
    for (int i = 0; i < TILES * OCTETS * 4; i++) pin(sums[i / 4 / OCTETS][i / 4 % OCTETS][i % 4]);
  }
};
