// A lane's view of its warp's TILES tiles of weights, in the ring of gemm.cu.
#pragma once

#include "weights.cuh"

// x lies in slabs of 64 columns, as [slot][16 bytes], and the place of each 16 bytes is XOR-ed with
// slot % 8. That keeps its readers free of bank conflicts.
constexpr int SLAB_BYTES = TOKENS * 128;

template <int TILES>
struct StagedWeights {
  // Where the lane's first words are in the ring's first stage.
  unsigned codes, scales;
  LaneShare shares[TILES];

  __device__ StagedWeights(unsigned first_tile)
      : codes(kept(first_tile + code_offset(threadIdx.x % 32, 0))),
        scales(kept(first_tile + scale_offset(threadIdx.x % 32, 0))) {}

  // Dense weights are loaded a block of 32 columns at a time, which takes fewer registers.
  __device__ void load(unsigned stage, int block) {
    if (QUANTIZED && block) return;
#pragma unroll
    for (int m = 0; m < TILES; m++, stage += STEP_BYTES) {
#pragma unroll
      for (int i = 8 * block; i < (QUANTIZED ? CODE_WORDS : 8 * block + 8); i += 4) {
        *(uint4*)(shares[m].codes + i) = load_shared_unit(codes + stage + code_offset(0, i));
      }
      load_scales((const char*)__cvta_shared_to_generic(scales + stage), shares[m]);
    }
  }

  // The A operands of a block, as [half of its columns][tile].
  __device__ void load_fragments(unsigned stage, int block, uint4* out) {
    load(stage, block);
#pragma unroll
    for (int i = 0; i < 2 * TILES; i++) out[i] = fragment(shares[i % TILES], 2 * block + i / TILES);
  }
};
