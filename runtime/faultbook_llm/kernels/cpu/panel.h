// How the CPU stores a matrix: in panels of two vectors' worth of rows, interleaved so that each
// row has a lane. An output is then summed column by column in its own lane, in one order whatever
// the batch or the thread count. In a gated panel, the first half is gate rows and the second half
// the rows that they multiply.
//
// Dense: for each column, a strip with a value for each row.
// Quantized: for each STEP columns, a header (strips of scales and biases, or two strips of
// NVFP4's scale bytes), then a block for each 32 columns. A block is BITS vectors for each half.
// Their 16-bit lanes stand for (row, parity of column), and read across the vectors as 16 codes.
#pragma once

#include "simd.h"

#define QUANTIZED (FORMAT >= AFFINE)
#define PANEL (2 * LANES)

INLINE int element_bytes(int type) { return type == F32 ? 4 : 2; }

// A bfloat16 strip pairs row i with row i + LANES, so that a shift and a mask widen it.
INLINE int strip_index(int type, int row) {
  return type == BF16 ? row % LANES * 2 + row / LANES : row;
}

INLINE void load_strip(int type, const char* strip, Floats out[2]) {
  if (type == BF16) {
    Words pairs = (Words)load(strip);
    out[0] = (Floats)(pairs << 16);
    out[1] = (Floats)(pairs & 0xffff0000u);
  } else if (type == F16) {
    out[0] = load_f16(strip);
    out[1] = load_f16(strip + 2 * LANES);
  } else {
    out[0] = load(strip);
    out[1] = load(strip + VECTOR_BYTES);
  }
}

INLINE int panel_count(const Matrix* w) { return ceil_div(w->rows, PANEL); }

// Where a row lies: PANEL * its panel + its lane.
INLINE int row_place(const Matrix* w, int row) {
  if (!w->gated) return row;
  int half = w->rows / 2, upper = row >= half;
  row -= upper * half;
  return row / LANES * PANEL + upper * LANES + row % LANES;
}

#if QUANTIZED

#define STEP (GROUP < 32 ? 32 : GROUP)
#define HEADER_BYTES (FORMAT == NVFP4 ? 2 * PANEL : 2 * PANEL * element_bytes(SCALES))
#define BLOCK_BYTES (2 * BITS * VECTOR_BYTES)
#define STEP_BYTES (HEADER_BYTES + STEP / 32 * BLOCK_BYTES)

INLINE size_t panel_bytes(int cols) { return (size_t)ceil_div(cols, STEP) * STEP_BYTES; }

// Activations are int16. A row of them is its codes, then a Span for each group.
typedef struct {
  float scale, sum;
} Span;

INLINE int padded_cols(int cols) { return ceil_div(cols, STEP) * STEP; }
INLINE size_t x_row_bytes(int cols) {
  return (size_t)padded_cols(cols) / GROUP * (2 * GROUP + sizeof(Span));
}

// NVFP4 codes are stored as the rank of their value. This gives 2 * value + 12, which makes the
// format affine. Rank 0 must give 0, because the shuffle also looks up each lane's high byte.
INLINE Pairs nvfp4_levels(Pairs rank) {
#ifdef __AVX2__
  __m128i levels = _mm_setr_epi8(0, 4, 6, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 24, 0);
  return (Pairs)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(levels), (__m256i)rank);
#else
  return rank + 5 + (Pairs)((rank < 3) + (rank < 2) + 3 * (rank < 1)) -
         (Pairs)((rank > 11) + (rank > 12) + 3 * (rank > 13));
#endif
}

// The codes of columns 2 * pair and 2 * pair + 1 of a block, for one half of its rows.
INLINE Pairs load_codes(const char* block, int half, int pair) {
  int word = pair * BITS / 16, shift = pair * BITS % 16;
  const char* at = block + (half * BITS + word) * VECTOR_BYTES;
  Pairs codes = (Pairs)load(at) >> shift;
  if (shift + BITS > 16) codes |= (Pairs)load(at + VECTOR_BYTES) << (16 - shift);
  if (shift + BITS != 16) codes &= (1 << BITS) - 1;
  return FORMAT == NVFP4 ? nvfp4_levels(codes) : codes;
}

// The scales and biases of a step's `group`th group.
INLINE void load_group(const char* step, int group, Floats scales[2], Floats biases[2]) {
#if FORMAT == NVFP4
  UNROLL for (int half = 0; half < 2; half++) {
    Halves bytes = load_bytes(step + group * PANEL + half * LANES);
    // Shifted into a float16, an E4M3 value is 256 times too small. Levels are doubled.
    scales[half] = widen_f16(bytes << 7) * 128.0f;
    biases[half] = scales[half] * -12.0f;
  }
#else
  (void)group;
  load_strip(SCALES, step, scales);
  load_strip(SCALES, step + HEADER_BYTES / 2, biases);
#endif
}

#else

#define STRIP_BYTES (PANEL * element_bytes(FORMAT))

INLINE size_t panel_bytes(int cols) { return (size_t)cols * STRIP_BYTES; }
INLINE size_t x_row_bytes(int cols) { return cols * sizeof(float); }

#endif
