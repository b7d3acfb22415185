// Moves rows into and out of the order of weights.cuh. A block is a row. Its threads take the
// steps in turn, four to a step, each as one of the four lanes that share the row.
#include "weights.cuh"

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
  float* out = a.out + (size_t)blockIdx.x * a.w.cols;
  for (int step = threadIdx.x / 4; step * STEP < a.w.cols; step += blockDim.x / 4) {
    LaneShare s;
    Tile(a.w, 0, row, lane).fetch(step, s);
#pragma unroll
    for (int i = 0; i < STEP / 8; i++) {
      float2 v = row & 8 ? values(s, 1, i) : values(s, 0, i);
      int col = step * STEP + i / 4 * 32 + lane % 4 * 8 + i % 4 * 2;
      if (col < a.w.cols) out[column(a.w, col)] = v.x * multiplier;
      if (col + 1 < a.w.cols) out[column(a.w, col + 1)] = v.y * multiplier;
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

// Gives the lane's words for the block of 32 columns in which it has those from `col` on.
INLINE void pack_block(const PackArgs& a, int block, int col, unsigned* words) {
  int cols = a.w.cols;
#if QUANTIZED
  size_t first = (size_t)blockIdx.x * cols + col;
  // NVFP4's stored scales have no zero, so the codes stand in for it.
  if (col >= cols || (NVFP4 && !a.scales[first / 16])) return;
  unsigned long long stream = 0;
#pragma unroll
  for (int i = 0; i < BITS; i++) {
    // Only FP8's rows can end within a lane's eight columns.
    if (FORMAT != FP8 || col + i < cols) stream |= (a.data[first * BITS / 8 + i] & 255ull) << 8 * i;
  }
  if (FORMAT == IQ4) {
    words[block] = stream;
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; i++) {
    unsigned code = stream >> i * BITS & (1 << BITS) - 1;
    int bit = (4 * block + i / 2) * BITS;
#if FORMAT == E2M1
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
    words[(8 * block + i) * BITS / 32] |= element<BITS / 8>(a.data, cols, col + i) << i * BITS % 32;
  }
#endif
}

// Stores the owner's element `index`.
INLINE void store_scale(char* scales, int index, unsigned bits) {
  char* at = scales + index * SCALE_BYTES / 16 * 16 * OWNERS + index * SCALE_BYTES % 16;
  if (SCALE_BYTES == 1) *at = bits;
  if (SCALE_BYTES == 2) *(short*)at = bits;
  if (SCALE_BYTES == 4) *(unsigned*)at = bits;
}

// Stores the scale and the bias of the row's group `group`, as the owner's number `index`.
INLINE void pack_group(const PackArgs& a, int group, int index, char* scales) {
  int groups = a.w.cols / GROUP;
  unsigned scale = element<SCALE_BYTES>(a.scales, groups, group);
  // Shifted into a float16, an E4M3 value is 2^8 times too small.
  if (NVFP4) scale = __float_as_uint(widen_f16(scale << 7) * 0x1p127f) >> 20;
  if (BIASES) store_scale(scales, 2 * index, element<SCALE_BYTES>(a.biases, groups, group));
  store_scale(scales, BIASES ? 2 * index + 1 : index, scale);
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
    // An owner's lanes take its groups in turn.
    for (int i = lane % (32 / OWNERS); i < LANE_GROUPS; i += 32 / OWNERS) {
      int col = step * STEP + i * GROUP_PAIRS * 8 + lane % 4 * 8;
      pack_group(a, col / GROUP, 2 * i + half, (char*)tile.scales);
    }
  }
}
