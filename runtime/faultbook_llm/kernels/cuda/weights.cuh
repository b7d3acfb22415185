// How a GPU stores a matrix: so that what a lane loads is already its operands of an MMA.
//
// Kernels walk a matrix in lines. Line order is row order, except in a gated matrix, where each
// gate row is followed by the row that it multiplies. Lines make tiles of 16, and a tile is a run
// of steps of STEP columns, the last one padded with zeros.
//
// Lane l has lines l / 4 and l / 4 + 8 of a step (its halves). Of every eight columns it has the
// pair from 2 * (l % 4) on, and a pair is one register of an MMA. A lane's words alternate between
// its halves. In a half's words, the low 16 bits are one bit stream of the pairs' first codes, and
// the high 16 bits one of their second codes.
//
// A step is [16 bytes of codes][lane], then [up to 16 bytes of scales][l / 4]. The scales are
// [group][half], each after its bias if there is one.
#pragma once

#include "common.cuh"

#define QUANTIZED (FORMAT >= FP8)
#define NVFP4 (SCALES == FP8)

constexpr int OPERAND = FORMAT == F16 ? F16 : BF16;
constexpr int BLOCKS = STEP / 32;
constexpr int CODE_WORDS = STEP * BITS / 64;
constexpr int STEP_GROUPS = GROUP == 1 ? 0 : STEP / GROUP, GROUP_PAIRS = (GROUP + 7) / 8;
constexpr int SCALE_BYTES = SCALES == F32 ? 4 : SCALES == BF16 || SCALES == F16 ? 2 : 1;
constexpr int SCALE_WORDS = STEP_GROUPS * (1 + BIASES) * SCALE_BYTES / 2;
constexpr int SCALE_UNIT = SCALE_WORDS < 4 ? SCALE_WORDS : 4;
constexpr int STEP_BYTES = 128 * CODE_WORDS + 32 * SCALE_WORDS;

// A lane's share of a step.
struct alignas(16) LaneShare {
  unsigned codes[CODE_WORDS], scales[SCALE_WORDS + 1];
};

// Lines past the end repeat the last row, so that loads need no guard.
INLINE size_t row_of(const Matrix& w, int expert, int line) {
  line = min(line, w.rows - 1);
  return (size_t)expert * w.rows + (w.gated ? line / 2 + line % 2 * (w.rows / 2) : line);
}

// NVFP4's values come out of `pair` 128 times too small.
INLINE float row_scale(const Matrix& w, size_t row) {
  return NVFP4 ? 128 * w.row_scales[row] : FORMAT == FP8 ? w.row_scales[row] : 1.0f;
}

// The first step of the tile that holds `line`.
INLINE const char* tile_of(const Matrix& w, int expert, int line) {
  size_t tile = (size_t)expert * ceil_div(w.rows, 16) + min(line, w.rows - 1) / 16;
  return w.data + tile * ceil_div(w.cols, STEP) * STEP_BYTES;
}

// Where a lane's words of codes and of scales lie in a step.
INLINE int code_offset(int lane, int word) { return word / 4 * 512 + 16 * lane + word % 4 * 4; }
INLINE int scale_offset(int lane, int word) {
  return 128 * CODE_WORDS + word / 4 * 128 + lane / 4 * 4 * SCALE_UNIT + word % 4 * 4;
}

// Copies N words with one load.
template <int N>
INLINE void load_words(const char* from, unsigned* out) {
  struct alignas(4 * N) Words {
    unsigned words[N];
  };
  Words loaded = *(const Words*)from;
#pragma unroll
  for (int i = 0; i < N; i++) out[i] = loaded.words[i];
}

// `first` is where the lane's first word is.
INLINE void load_scales(const char* first, LaneShare& out) {
#pragma unroll
  for (int i = 0; i < SCALE_WORDS; i += 4) {
    load_words<SCALE_UNIT ? SCALE_UNIT : 1>(first + i / 4 * 128, out.scales + i);
  }
}

// From global memory.
INLINE LaneShare load_share(const char* step, int lane) {
  LaneShare s;
#pragma unroll
  for (int i = 0; i < CODE_WORDS; i += 4) load_once(step + code_offset(lane, i), s.codes + i);
  load_scales(step + scale_offset(lane, 0), s);
  return s;
}

INLINE unsigned both(unsigned low) { return low * 0x10001u; }
INLINE unsigned shifted(unsigned word, int left) { return left < 0 ? word >> -left : word << left; }

// Where an E2M1 word keeps the sign and the magnitude of each of its pairs. Moved to bits 15 and 6,
// they are a bfloat16 that is 2^126 times too small. The first two pairs get there in one shift.
INLINE int sign_bit(int pair) { return pair == 0 ? 15 : pair == 1 ? 12 : 16 - pair; }
INLINE int magnitude_bit(int pair) { return pair == 3 ? 9 : 6 - 3 * pair; }

// A pair times a power of two.
INLINE unsigned enlarged(unsigned pair, float power) {
#if __CUDA_ARCH__ >= 800
  return fma_pair(pair, exact_pair(power), both(0x8000));
#else
  float2 v = widen_pair<BF16>(pair);
  return __float_as_uint(v.x * power) >> 16 | __float_as_uint(v.y * power);
#endif
}

// `levels` gives a pair of codes as exact bfloat16. Its planes add up to OFFSET more than what the
// scale multiplies.
constexpr int PLANES = FORMAT == AFFINE && BITS == 8 ? 2 : 1;

#if FORMAT == AFFINE

// OR-ed into the mantissa of a bfloat16, a code reads as a power of two plus itself. Eight bits do
// not fit, and make two planes of four. Narrow codes go high up, where the offset costs the sums
// less of their precision.
constexpr int PLANE_BITS = BITS / PLANES, LOWEST_BIT = BITS < 4 ? 7 - BITS : 0;
constexpr float OFFSET =
    (128 >> LOWEST_BIT) * (PLANES == 2 ? 17 : 1) + (BIASES ? 0 : 1 << BITS - 1);

INLINE unsigned levels(const LaneShare& s, int half, int index, int plane) {
  int bit = index * BITS + 4 * plane, word = bit / 16 * 2 + half, here = min(16 - bit % 16, BITS);
  unsigned all = both((1 << PLANE_BITS) - 1) << LOWEST_BIT;
  unsigned first = all & both((1 << here) - 1) << LOWEST_BIT;
  unsigned power = both(127 + 7 - LOWEST_BIT + 4 * plane << 7);
  unsigned out = and_or(shifted(s.codes[word], LOWEST_BIT - bit % 16), first, power);
  if (first == all) return out;
  return and_or(s.codes[(word + 2) % CODE_WORDS] << LOWEST_BIT + here, all ^ first, out);
}

#elif FORMAT == E2M1

constexpr float OFFSET = 0;

// NVFP4's stay too small, as its stored scales make up for that.
INLINE unsigned levels(const LaneShare& s, int half, int index, int) {
  unsigned word = s.codes[index / 4 * 2 + half];
  unsigned small = shifted(word, 15 - sign_bit(index % 4)) & both(0x8000) |
                   shifted(word, 6 - magnitude_bit(index % 4)) & both(0x01c0);
  return NVFP4 ? small : enlarged(small, 0x1p126f);
}

#elif FORMAT == IQ4

constexpr float OFFSET = 0;

// The low or the high byte of the levels that the four lowest nibbles of `codes` stand for.
INLINE unsigned look_up(unsigned codes, int byte) {
  const float table[] = {LEVELS};
  unsigned words[4] = {};
#pragma unroll
  for (int i = 0; i < 16; i++)
    words[i / 4] |= (exact_pair(table[i]) >> 8 * byte & 255) << i % 4 * 8;
  unsigned low = __byte_perm(words[0], words[1], codes & 0x7777);
  unsigned high = __byte_perm(words[2], words[3], codes & 0x7777);
  return __byte_perm(low, high, codes >> 1 & 0x4444 | 0x3210);
}

// A word's nibbles are in the order of its columns, so that one lookup serves two pairs.
INLINE unsigned levels(const LaneShare& s, int half, int index, int) {
  unsigned codes = s.codes[index / 4 * 2 + half] >> index / 2 % 2 * 16;
  return __byte_perm(look_up(codes, 0), look_up(codes, 1), index % 2 ? 0x7362 : 0x5140);
}

#elif FORMAT == FP8

constexpr float OFFSET = 0;

INLINE unsigned levels(const LaneShare& s, int half, int index, int) {
  unsigned word = s.codes[index / 2 * 2 + half] << (index % 2 ? 0 : 8);
  return enlarged(and_or(word, both(0x8000), word >> 4 & both(0x07f0)), 0x1p120f);
}

#endif

#if QUANTIZED

// NVFP4's stored scale is bits 4 to 11 of the bfloat16 that is 2^119 times its value.
constexpr unsigned SCALE_REST = 0x7000;

// A group's scale twice, for the types that bfloat16 holds.
INLINE unsigned scale_pair(const LaneShare& s, int half, int group) {
  if (SCALES == BF16)
    return BIASES ? twice(s.scales[2 * group + half], 1) : twice(s.scales[group], half);
  unsigned bytes = __byte_perm(s.scales[group / 2], 0, group % 2 ? 0x4342 : 0x4140);
  return twice(NVFP4 ? bytes * 16 + both(SCALE_REST) : bytes * 128, half);
}

// The scale in x, and in y the bias times a constant.
INLINE float2 scale_and_bias(const LaneShare& s, int half, int group, float times = 1) {
  if (GROUP == 1) return {1, 0};
  const unsigned* at = s.scales + (2 * group + half) * (1 + BIASES) * SCALE_BYTES / 4;
  if (SCALES == F32) {
    return {__uint_as_float(at[BIASES]), BIASES ? times * __uint_as_float(at[0]) : 0};
  }
  if (SCALES == F16) {
    return {widen_f16(BIASES || half ? *at >> 16 : *at), BIASES ? times * widen_f16(*at) : 0};
  }
  if (!BIASES) return {widen_pair<BF16>(scale_pair(s, half, group)).x, 0};
#if __CUDA_ARCH__ >= 800
  // Multiplying by (0, a power of two) widens a bfloat16 too, and the integer unit is busier.
  if (PLANES == 1) {
    return {__uint_as_float(fma_pair(*at, __float_as_uint(1), 0)),
            __uint_as_float(fma_pair(twice(*at, 0), __float_as_uint(times), 0))};
  }
#endif
  return {__uint_as_float(*at & 0xffff0000u), times * __uint_as_float(*at << 16)};
}

INLINE float2 values(const LaneShare& s, int half, int index) {
  float2 group = scale_and_bias(s, half, index / GROUP_PAIRS), codes = {-OFFSET, -OFFSET};
#pragma unroll
  for (int plane = 0; plane < PLANES; plane++) {
    float2 part = widen_pair<BF16>(levels(s, half, index, plane));
    codes.x += part.x, codes.y += part.y;
  }
  return {fmaf(codes.x, group.x, group.y), fmaf(codes.y, group.x, group.y)};
}

#else

INLINE float2 values(const LaneShare& s, int half, int index) {
  if (FORMAT != F32) return widen_pair<OPERAND>(s.codes[2 * index + half]);
  const unsigned* at = s.codes + 4 * index + half;
  return {__uint_as_float(at[0]), __uint_as_float(at[2])};
}

#endif

#if __CUDA_ARCH__ >= 800
// The same as `values`, rounded to the type of the operands.
INLINE unsigned pair(const LaneShare& s, int half, int index) {
#if QUANTIZED
  unsigned codes = levels(s, half, index, 0);
  if (GROUP == 1) return codes;
  if (SCALES == F16 || SCALES == F32 || PLANES > 1)
    return narrow_pair<BF16>(values(s, half, index));
  if (OFFSET) codes = fma_pair(codes, both(0x3f80), exact_pair(-OFFSET));
  int group = index / GROUP_PAIRS;
  unsigned bias = BIASES ? twice(s.scales[2 * group + half], 0) : both(0x8000);
  return fma_pair(codes, scale_pair(s, half, group), bias);
#else
  return s.codes[2 * index + half];
#endif
}

// The A operand for 16 columns: the lane's pairs 2 * k and 2 * k + 1.
INLINE uint4 fragment(const LaneShare& s, int k) {
  return {pair(s, 0, 2 * k), pair(s, 1, 2 * k), pair(s, 0, 2 * k + 1), pair(s, 1, 2 * k + 1)};
}
#endif
