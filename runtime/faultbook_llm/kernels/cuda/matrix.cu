// Moves rows into and out of the order of weights.cuh. A block is a row. Its threads take the
// steps in turn, four to a step, each as one of the four lanes that share the row.
#include "weights.cuh"
#ifdef STORED_BYTES
#include "ggml.h"
#endif

INLINE int column(const Matrix& w, int stored) {
  return w.columns && stored < w.cols ? w.columns[stored] : stored;
}

// A thread is an element, of row blockIdx.x.
KERNEL(128) reorder(const ReorderArgs a) {
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  size_t row = (size_t)blockIdx.x * a.x.stride;
  if (col >= a.x.stride) return;
  if (a.x.type == F32) {
    ((float*)a.out)[row + col] = ((float*)a.x.data)[row + column(a.w, col)];
  } else {
    ((short*)a.out)[row + col] = ((short*)a.x.data)[row + column(a.w, col)];
  }
}

KERNEL(128) embed(const EmbedArgs a) {
  // A step that is queued behind another may get the -1 of logits that were not finite.
  int row = max(a.tokens[blockIdx.x], 0), lane = row % 8 * 4 + threadIdx.x % 4;
  float multiplier = a.multiplier * row_scale(a.w, row);
  auto write = [&](int col, float value) {
    if (col >= a.w.cols) return;
    float* to = a.out + (size_t)blockIdx.x * a.w.cols + column(a.w, col);
    *to = a.accumulate ? *to + value * multiplier : value * multiplier;
  };
  for (int step = threadIdx.x / 4; step * STEP < a.w.cols; step += blockDim.x / 4) {
    LaneShare s = load_share(tile_of(a.w, 0, row) + step * STEP_BYTES, lane);
#pragma unroll
    for (int i = 0; i < STEP / 8; i++) {
      float2 v = row & 8 ? values(s, 1, i) : values(s, 0, i);
      int col = step * STEP + 8 * i + lane % 4 * 2;
      write(col, v.x), write(col + 1, v.y);
    }
  }
}

// Element `col` of this block's row, or zero past its end.
template <int BYTES>
INLINE unsigned element(const char* rows, int cols, int col) {
  size_t at = (size_t)blockIdx.x * cols + col;
  if (col >= cols) return 0;
  if (BYTES == 1) return rows[at] & 255;
  return BYTES == 4 ? ((const unsigned*)rows)[at] : ((const unsigned short*)rows)[at];
}

// `code_at` gives the code of a column of this block's row, and `scale_at` the bits of a group's
// scale or bias. Both give zero past the row's end.
#ifdef STORED_BYTES

INLINE unsigned code_at(const PackArgs& a, int col) {
  if (col >= a.w.cols) return 0;
  return block_codes(block_of(&a, blockIdx.x, col), col % BLOCK_COLS / 4 * 4) >> col % 4 * 8 & 255;
}

INLINE unsigned scale_at(const PackArgs& a, int group, int bias) {
  if (group * GROUP >= a.w.cols) return 0;
  Block block = block_of(&a, blockIdx.x, group * GROUP);
  unsigned bits = block_scale(block, bias);
#ifdef FACTOR
  bits = narrow_f16(widen_f16(bits) * block_factor(block, group % (BLOCK_COLS / GROUP), bias));
#endif
  return bits;
}

#else

INLINE unsigned code_at(const PackArgs& a, int col) {
  size_t index = (size_t)blockIdx.x * a.w.cols + col, bit = index * BITS;
  // NVFP4's stored scales have no zero, so the codes stand in for it.
  if (col >= a.w.cols || (NVFP4 && !a.scales[index / 16])) return 0;
  const unsigned char* bytes = (const unsigned char*)a.data + bit / 8;
  return (bytes[0] | (bit % 8 + BITS > 8 ? bytes[1] << 8 : 0)) >> bit % 8 & (1ull << BITS) - 1;
}

INLINE unsigned scale_at(const PackArgs& a, int group, int bias) {
  return element<SCALE_BYTES>(bias ? a.biases : a.scales, a.w.cols / GROUP, group);
}

#endif

// Adds a half's value `i`, which is that of column `col`, to the half's words.
INLINE void pack_value(const PackArgs& a, int i, int col, unsigned* words) {
#if !QUANTIZED
  words[i * BITS / 32] |= element<BITS / 8>(a.data, a.w.cols, col) << i * BITS % 32;
#elif FORMAT == IQ4
  words[i / 8] |= code_at(a, col) << i % 8 * 4;
#else
  unsigned code = code_at(a, col);
  int bit = i / 2 * BITS;
#if FORMAT == E2M1
  code = code / 8 << sign_bit(i / 2 % 4) | code % 8 << magnitude_bit(i / 2 % 4);
#else
  code <<= bit % 16;
#endif
  words[bit / 16] |= (code & 0xffff) << i % 2 * 16;
  words[bit / 16 + 1] |= code >> 16 << i % 2 * 16;
#endif
}

// Stores element `index` of a lane's scales and biases.
INLINE void store_scale(char* step, int lane, int index, unsigned bits) {
  char* at = step + scale_offset(lane, index * SCALE_BYTES / 4) + index * SCALE_BYTES % 4;
  if (SCALE_BYTES == 1) *at = bits;
  if (SCALE_BYTES == 2) *(short*)at = bits;
  if (SCALE_BYTES == 4) *(unsigned*)at = bits;
}

// Stores the scale and the bias of the row's group `group`, as the lane's number `index`.
INLINE void pack_group(const PackArgs& a, int group, char* step, int lane, int index) {
  unsigned scale = scale_at(a, group, 0);
  // Shifted into a float16, an E4M3 value is 2^8 times too small.
  if (NVFP4) scale = __float_as_uint(widen_f16(scale << 7) * 0x1p127f) >> 20;
  if (BIASES) store_scale(step, lane, 2 * index, scale_at(a, group, 1));
  store_scale(step, lane, BIASES ? 2 * index + 1 : index, scale);
}

KERNEL(128) pack(const PackArgs a) {
  int row = a.first_row + blockIdx.x, middle = a.w.rows / 2;
  int line = a.w.gated ? row % middle * 2 + row / middle : row, half = line / 8 % 2;
  int lane = line % 8 * 4 + threadIdx.x % 4;
  for (int step = threadIdx.x / 4; step * STEP < a.w.cols; step += blockDim.x / 4) {
    char* to = (char*)tile_of(a.w, a.expert, line) + step * STEP_BYTES;
    unsigned words[CODE_WORDS / 2 + 1] = {};
#pragma unroll
    for (int i = 0; i < STEP / 4; i++) {
      pack_value(a, i, step * STEP + i / 2 * 8 + lane % 4 * 2 + i % 2, words);
    }
#pragma unroll
    for (int i = 0; i < CODE_WORDS / 2; i++) {
      *(unsigned*)(to + code_offset(lane, 2 * i + half)) = words[i];
    }
    // The four lanes that share the row take its groups in turn.
    for (int i = lane % 4; i < STEP_GROUPS; i += 4) {
      pack_group(a, step * STEP_GROUPS + i, to, lane, 2 * i + half);
    }
  }
}
