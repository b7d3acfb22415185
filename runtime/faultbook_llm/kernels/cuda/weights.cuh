// How a GPU stores a matrix: so that what a lane loads is already its operands of an MMA.
//
// Kernels walk a matrix in lines. Line order is row order, except in a gated matrix, where each
// gate row is followed by the row that it multiplies. Lines make tiles of 16, and a tile is a run
// of steps of STEP columns, the last one padded with zeros.
//
// Lane l has lines l / 4 and l / 4 + 8 of a step (its halves), and of each block of 32 columns the
// eight from 8 * (l % 4) on. Those make four pairs, and a pair is one register of an MMA. A lane's
// words alternate between its halves. In a half's words, the low 16 bits are one bit stream of the
// pairs' first codes, and the high 16 bits one of their second codes.
//
// A step is [16 bytes of codes][lane], then [up to 16 bytes of scales][l / 4]. Affine scales are
// [group][half], the scale above the bias. NVFP4's are bytes, [block of 16][half].
#pragma once

#include "common.cuh"

#define QUANTIZED (FORMAT >= AFFINE)
#if !QUANTIZED
#define BITS (FORMAT == F32 ? 32 : 16)
#define GROUP STEP
#define SCALES F32
#endif

constexpr int OPERAND = FORMAT == F16 ? F16 : BF16;
constexpr int BLOCKS = STEP / 32;
constexpr int CODE_WORDS = STEP * BITS / 64;
constexpr int SCALE_WORDS = FORMAT == AFFINE  ? STEP / GROUP * (SCALES == F32 ? 4 : 2)
                            : FORMAT == NVFP4 ? BLOCKS
                                              : 0;
constexpr int SCALE_UNIT = SCALE_WORDS < 4 ? SCALE_WORDS : 4;
constexpr int STEP_BYTES = 128 * CODE_WORDS + 32 * SCALE_WORDS;

// A lane's share of a step.
struct Step {
  unsigned codes[CODE_WORDS], scales[SCALE_WORDS + 1];
};

// Lines past the end repeat the last row, so that loads need no guard.
INLINE size_t row_of(const Matrix& w, int expert, int line) {
  line = min(line, w.rows - 1);
  return (size_t)expert * w.rows + (w.gated ? line / 2 + line % 2 * (w.rows / 2) : line);
}

// NVFP4's values come out of `pair` 128 times too small.
INLINE float row_scale(const Matrix& w, size_t row) {
  return FORMAT == NVFP4 ? 128 * w.row_scales[row] : 1.0f;
}

// Where a lane's shares of a tile's steps are.
struct Tile {
  const char *codes, *scales;

  Tile() = default;
  __device__ Tile(const Matrix& w, int expert, int line, int lane) {
    size_t tile = (size_t)expert * ceil_div(w.rows, 16) + min(line, w.rows - 1) / 16;
    const char* first = w.data + tile * ceil_div(w.cols, STEP) * STEP_BYTES;
    codes = first + 16 * lane, scales = first + 128 * CODE_WORDS + lane / 4 * 4 * SCALE_UNIT;
  }

  __device__ void skip(int steps) { codes += steps * STEP_BYTES, scales += steps * STEP_BYTES; }

  // Loads the step that many further on, or only its units of 16 bytes from `first` to `end`.
  __device__ void fetch(int step, Step& out, int first = 0, int end = CODE_WORDS / 4) const {
#pragma unroll
    for (int i = first; i < end; i++) {
      load_once(codes + step * STEP_BYTES + 512 * i, out.codes + 4 * i);
    }
#pragma unroll
    for (int i = 0; i < SCALE_WORDS; i += 4) {
      load_words<SCALE_UNIT>(scales + step * STEP_BYTES + 32 * i, out.scales + i);
    }
  }
};

INLINE unsigned both(unsigned low) { return low * 0x10001u; }
INLINE unsigned shifted(unsigned word, int left) { return left < 0 ? word >> -left : word << left; }

#if FORMAT == AFFINE

// OR-ed into the mantissa of a bfloat16, a code reads as a power of two plus itself. Eight bits do
// not fit, and make two planes of four. Narrow codes go high up, where the offset costs the sums
// less of their precision.
constexpr int PLANES = BITS == 8 ? 2 : 1, PLANE_BITS = BITS / PLANES;
constexpr int LOWEST_BIT = BITS < 4 ? 7 - BITS : 0;
constexpr float OFFSET = (128 >> LOWEST_BIT) * (PLANES == 2 ? 17 : 1);

// The planes of a pair add up to OFFSET + its codes.
INLINE unsigned levels(const Step& s, int half, int index, int plane) {
  int bit = index * BITS + 4 * plane, word = bit / 16 * 2 + half, here = min(16 - bit % 16, BITS);
  unsigned all = both((1 << PLANE_BITS) - 1) << LOWEST_BIT;
  unsigned first = all & both((1 << here) - 1) << LOWEST_BIT;
  unsigned power = both(127 + 7 - LOWEST_BIT + 4 * plane << 7);
  unsigned out = and_or(shifted(s.codes[word], LOWEST_BIT - bit % 16), first, power);
  if (first == all) return out;
  return and_or(s.codes[(word + 2) % CODE_WORDS] << LOWEST_BIT + here, all ^ first, out);
}

// The scale in x, and the bias in y.
INLINE float2 scale_and_bias(const Step& s, int half, int group) {
  const unsigned* at = s.scales + (2 * group + half) * (SCALES == F32 ? 2 : 1);
  if (SCALES == F32) return {__uint_as_float(at[1]), __uint_as_float(at[0])};
  if (SCALES == F16) return {widen_f16(*at >> 16), widen_f16(*at & 0xffff)};
#if __CUDA_ARCH__ >= 800
  // Multiplying by (0, 1) widens a bfloat16 too, and the integer unit is the busier one.
  return {__uint_as_float(fma_pair(*at, 0x3f800000, 0)),
          __uint_as_float(fma_pair(twice(*at, 0), 0x3f800000, 0))};
#else
  return {__uint_as_float(*at & 0xffff0000u), __uint_as_float(*at << 16)};
#endif
}

INLINE float2 values(const Step& s, int half, int index, int) {
  float2 group = scale_and_bias(s, half, index * 8 / GROUP), codes = {-OFFSET, -OFFSET};
#pragma unroll
  for (int plane = 0; plane < PLANES; plane++) {
    float2 part = widen_pair<BF16>(levels(s, half, index, plane));
    codes.x += part.x, codes.y += part.y;
  }
  return {fmaf(codes.x, group.x, group.y), fmaf(codes.y, group.x, group.y)};
}

#elif FORMAT == NVFP4

// Where a word keeps the sign and the magnitude of each of its pairs. Moved to bits 15 and 6, they
// are a bfloat16 that is 2^126 times too small. The first two pairs get there in one shift.
INLINE int sign_bit(int pair) { return pair == 0 ? 15 : pair == 1 ? 12 : 16 - pair; }
INLINE int magnitude_bit(int pair) { return pair == 3 ? 9 : 6 - 3 * pair; }

INLINE unsigned levels(const Step& s, int half, int index) {
  unsigned word = s.codes[index / 4 * 2 + half];
  return shifted(word, 15 - sign_bit(index % 4)) & both(0x8000) |
         shifted(word, 6 - magnitude_bit(index % 4)) & both(0x01c0);
}

// A stored scale is bits 4 to 11 of the bfloat16 that is 2^119 times its value. The rest is fixed.
constexpr unsigned SCALE_REST = 0x7000;

// Of both halves, as a pair.
INLINE unsigned block_scales(const Step& s, int block, int lane) {
  return __byte_perm(s.scales[block], 0, lane & 2 ? 0x4342 : 0x4140) * 16 + both(SCALE_REST);
}

INLINE float2 values(const Step& s, int half, int index, int lane) {
  float2 codes = widen_pair<BF16>(levels(s, half, index));
  float2 scales = widen_pair<BF16>(block_scales(s, index / 4, lane));
  return {codes.x * (half ? scales.y : scales.x), codes.y * (half ? scales.y : scales.x)};
}

#else

INLINE float2 values(const Step& s, int half, int index, int) {
  if (FORMAT != F32) return widen_pair<OPERAND>(s.codes[2 * index + half]);
  const unsigned* at = s.codes + 4 * index + half;
  return {__uint_as_float(at[0]), __uint_as_float(at[2])};
}

#endif

#if __CUDA_ARCH__ >= 800
// The same as `values`, rounded to the type of the operands.
INLINE unsigned pair(const Step& s, int half, int index, int lane) {
#if FORMAT == AFFINE
  if (SCALES != BF16 || PLANES > 1) return narrow_pair<BF16>(values(s, half, index, lane));
  unsigned group = s.scales[index * 8 / GROUP * 2 + half];
  unsigned codes = fma_pair(levels(s, half, index, 0), both(0x3f80), exact_pair(-OFFSET));
  return fma_pair(codes, twice(group, 1), twice(group, 0));
#elif FORMAT == NVFP4
  unsigned scale = twice(block_scales(s, index / 4, lane), half);
  return fma_pair(levels(s, half, index), scale, both(0x8000));
#else
  return s.codes[2 * index + half];
#endif
}

// The A operand for 16 columns: the lane's pairs 2 * k and 2 * k + 1.
INLINE uint4 fragment(const Step& s, int k, int lane) {
  return {pair(s, 0, 2 * k, lane), pair(s, 1, 2 * k, lane), pair(s, 0, 2 * k + 1, lane),
          pair(s, 1, 2 * k + 1, lane)};
}
#endif
