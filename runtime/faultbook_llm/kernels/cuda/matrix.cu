// Moves rows into and out of the order of weights.cuh. A block is a row. Its threads take the
// steps in turn, four to a step, each as one of the four lanes that share the row.
#include "weights.cuh"

KERNEL(128) embed(const EmbedArgs a) {
  // A step that is queued behind another may get the -1 of logits that were not finite.
  int row = max(a.tokens[blockIdx.x], 0), lane = row % 8 * 4 + threadIdx.x % 4;
  float multiplier = a.multiplier * row_scale(a.w, row);
  float* out = a.out + (size_t)blockIdx.x * a.w.cols;
  for (int step = threadIdx.x / 4; step * STEP < a.w.cols; step += blockDim.x / 4) {
    Step s;
    Tile(a.w, 0, row, lane).fetch(step, s);
#pragma unroll
    for (int i = 0; i < STEP / 8; i++) {
      float2 v = row & 8 ? values(s, 1, i, lane) : values(s, 0, i, lane);
      int col = step * STEP + i / 4 * 32 + lane % 4 * 8 + i % 4 * 2;
      if (col < a.w.cols) out[col] = v.x * multiplier;
      if (col + 1 < a.w.cols) out[col + 1] = v.y * multiplier;
    }
  }
}

// Element `col` of this block's row, or zero past its end.
template <int TYPE>
INLINE unsigned element(const char* rows, int cols, int col) {
  size_t at = (size_t)blockIdx.x * cols + col;
  if (col >= cols) return 0;
  return TYPE == F32 ? ((const unsigned*)rows)[at] : ((const unsigned short*)rows)[at];
}

// Gives the lane's words for the block of 32 columns in which it has those from `col` on.
INLINE void pack_block(const PackArgs& a, int block, int col, unsigned* words) {
  int cols = a.w.cols;
#if QUANTIZED
  size_t first = (size_t)blockIdx.x * cols + col;
  // NVFP4's stored scales have no zero, so the codes stand in for it.
  if (col >= cols || (FORMAT == NVFP4 && !a.scales[first / 16])) return;
  unsigned long long stream = 0;
#pragma unroll
  for (int i = 0; i < BITS; i++) stream |= (a.data[first / 8 * BITS + i] & 255ull) << 8 * i;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    unsigned code = stream >> i * BITS & (1 << BITS) - 1;
    int bit = (4 * block + i / 2) * BITS;
#if FORMAT == NVFP4
    code = code / 8 << sign_bit(i / 2) | code % 8 << magnitude_bit(i / 2);
#else
    code <<= bit % 16;
#endif
    words[bit / 16] |= (code & 0xffff) << i % 2 * 16;
    words[bit / 16 + 1] |= code >> 16 << i % 2 * 16;
  }
#else
#pragma unroll
  for (int i = 0; i < 8; i++) {
    words[(8 * block + i) * BITS / 32] |= element<FORMAT>(a.data, cols, col + i) << i * BITS % 32;
  }
#endif
}

// Stores the scales of the step's group `index`, which is group `group` of the row.
INLINE void pack_group(const PackArgs& a, int group, int index, int half, char* scales) {
  int groups = a.w.cols / GROUP;
#if FORMAT == NVFP4
  // Shifted into a float16, an E4M3 value is 2^8 times too small.
  unsigned stored = group < groups ? a.scales[(size_t)blockIdx.x * groups + group] : 0;
  scales[2 * index + half] = __float_as_uint(widen_f16(stored << 7) * 0x1p127f) >> 20;
#elif FORMAT == AFFINE
  unsigned scale = element<SCALES>(a.scales, groups, group);
  unsigned bias = element<SCALES>(a.biases, groups, group);
  int offset = (2 * index + half) * (SCALES == F32 ? 8 : 4);
  scales += offset / 16 * 128 + offset % 16;
  if (SCALES == F32) {
    *(uint2*)scales = {bias, scale};
  } else {
    *(unsigned*)scales = scale << 16 | bias;
  }
#endif
}

KERNEL(128) pack(const PackArgs a) {
  int row = a.first_row + blockIdx.x, middle = a.w.rows / 2;
  int line = a.w.gated ? row % middle * 2 + row / middle : row, half = line / 8 % 2;
  int lane = line % 8 * 4 + threadIdx.x % 4;
  for (int step = threadIdx.x / 4; step * STEP < a.w.cols; step += blockDim.x / 4) {
    Tile tile(a.w, a.expert, line, lane);
    tile.skip(step);
    unsigned words[CODE_WORDS / 2 + 1] = {};
#pragma unroll
    for (int b = 0; b < BLOCKS; b++) pack_block(a, b, step * STEP + 32 * b + lane % 4 * 8, words);
#pragma unroll
    for (int i = 0; i < CODE_WORDS / 2; i++) {
      ((unsigned*)tile.codes)[i / 2 * 128 + i % 2 * 2 + half] = words[i];
    }
    for (int i = lane % 4; i < STEP / GROUP; i += 4) {
      pack_group(a, step * (STEP / GROUP) + i, i, half, (char*)tile.scales);
    }
  }
}
