// How the CPU stores a matrix: in panels of two vectors' worth of rows, interleaved so that each
// row has a lane. An output is then summed in its own lane, in one order whatever the batch or the
// thread count. In a gated panel, the first half is gate rows and the second half the rows that
// they multiply.
//
// A strip is one element for each row. A panel is a run of steps of STEP columns, the last padded
// with zeros. A step starts with a strip of scales, and one of biases, for each group in it. Then:
// - floats are a strip for each column, or where PAIRED, a vector of pairs for each half;
// - integer codes are a block for each 32 columns, which is BITS vectors for each half, in turn.
//   Their bytes stand for (row, column % 4), and read across the vectors as a stream of eight
//   codes.
//
// With FACTOR_BITS, a step has only one strip of scales and one of biases. Strips of 32-bit words
// follow them, which give each row a bit stream of its groups' factors: a scale's, then a bias's.
#pragma once

#define WIDEST_VECTORS
#include "simd.h"

#define PANEL (2 * LANES)
#define INTEGERS (FORMAT >= AFFINE)
#define SCALED (GROUP > 1)
#if USE_BF16 && !FLOAT_ACTIVATIONS
#define PAIRED (FORMAT == BF16)
#else
#define PAIRED 0
#endif

#ifndef FACTOR_BITS
#define FACTOR_BITS 0
#endif

// A step's scales and biases for one row.
#define FACTORS ((SCALED ? STEP / GROUP : 0) * (1 + BIASES))
#define SCALE_BYTES (PANEL * element_bytes(SCALES))
#define STRIPS_BYTES ((FACTOR_BITS ? 1 + BIASES : FACTORS) * SCALE_BYTES)
#define HEADER_BYTES (STRIPS_BYTES + FACTORS * FACTOR_BITS * PANEL / 8)
#define STEP_BYTES (HEADER_BYTES + STEP * BITS * PANEL / 8)

INLINE int element_bytes(int type) { return type == F32 ? 4 : type == BF16 || type == F16 ? 2 : 1; }

INLINE int step_count(int cols) { return ceil_div(cols, STEP); }
INLINE int panel_count(const Matrix* w) { return ceil_div(w->rows, PANEL); }
INLINE size_t panel_bytes(int cols) { return (size_t)step_count(cols) * STEP_BYTES; }

// What a tile multiplies: `count` panels, `stride` bytes apart. Only a lone slot takes more than
// one.
typedef struct {
  const char* at;
  size_t stride;
  int count;
} Panels;

// The panels that a lone slot reads at once. A Zen 3 core needs several streams to reach the speed
// of its memory, while a Zen 4 gains nothing from more than one.
#define STREAMS (LANES == 8 ? 4 : 1)

// The processor's own prefetcher does best while the arithmetic keeps up with memory, which it does
// for this many slots. With more, we fetch the lines ahead: for a lone slot into the first-level
// cache, and otherwise into the second, from further on.
#define STREAMING_SLOTS (LANES < 16 ? STREAMS > 1 && !FACTOR_BITS : PAIRED ? 6 : INTEGERS ? 0 : 1)

INLINE void prefetch(const char* from, int bytes, int slots) {
  if (slots <= STREAMING_SLOTS) return;
  UNROLL for (int line = 0; line < bytes; line += 64) {
    if (slots == 1) __builtin_prefetch(from + line + 7168, 0, 3);
    if (slots > 1) __builtin_prefetch(from + line + 16384, 0, 2);
  }
}

// A step's scales are needed last, but the processor's prefetcher does best with reads in order.
INLINE void touch_header(const char* step, int slots) {
  prefetch(step, HEADER_BYTES, slots);
  if (slots > STREAMING_SLOTS) return;
  const volatile char* header = step;
  UNROLL for (int line = 0; line < HEADER_BYTES; line += 64) { (void)header[line]; }
}

// Where a row lies: PANEL * its panel + its lane.
INLINE int row_place(const Matrix* w, int row) {
  if (!w->gated) return row;
  int half = w->rows / 2, upper = row >= half;
  row -= upper * half;
  return row / LANES * PANEL + upper * LANES + row % LANES;
}

// A bfloat16 strip pairs row i with row i + LANES, so that a shift and a mask widen it.
INLINE int strip_index(int type, int row) {
  return type == BF16 ? row % LANES * 2 + row / LANES : row;
}

INLINE Floats load_strip(int type, const char* strip, int half) {
  if (type == BF16)
    return (Floats)(half ? (Words)load(strip) >> 16 << 16 : (Words)load(strip) << 16);
  strip += half * LANES * element_bytes(type);
  if (type == F32) return load(strip);
  if (type == F16) return load_f16(strip);
  if (type == E8M0) return (Floats)(__builtin_convertvector(load_bytes(strip), Words) << 23);
  // As a float16, an E4M3 value is 256 times too small. Only weights have a sign to move up.
  Halves bits = load_bytes(strip) << 7;
  return widen_f16(FORMAT == FP8 ? bits + (bits & 0x4000) : bits);
}

// Room for a step's scales and biases, with their factors multiplied out.
typedef Floats Multiplied[FACTOR_BITS ? FACTORS : 1][2];

// Gives the strips that `load_scales` and `load_biases` take.
INLINE const char* strips_of(const char* step, Multiplied room) {
#if FACTOR_BITS
  UNROLL for (int i = 0; i < 2 * FACTORS; i++) {
    int half = i % 2, bit = i / 2 * FACTOR_BITS, above = 32 - FACTOR_BITS - bit % 32;
    const char* at = step + STRIPS_BYTES + (bit / 32 * 2 + half) * VECTOR_BYTES;
    // The factor goes to the top of the word, and comes down with or without its sign.
    Words top = above >= 0 ? (Words)load(at) << max(above, 0)
                           : (Words)load(at) >> max(-above, 0) | (Words)load(at + 2 * VECTOR_BYTES)
                                                                     << (32 + above) % 32;
    Ints factor = BIASES ? (Ints)(top >> (32 - FACTOR_BITS)) : (Ints)top >> (32 - FACTOR_BITS);
    Floats shared = load_strip(SCALES, step + i / 2 % (1 + BIASES) * SCALE_BYTES, half);
    room[i / 2][half] = __builtin_convertvector(factor, Floats) * shared;
  }
  return (const char*)room;
#else
  return step;
#endif
}

INLINE Floats load_factor(const char* strips, int index, int half) {
  int type = FACTOR_BITS ? F32 : SCALES;
  return load_strip(type, strips + index * PANEL * element_bytes(type), half);
}

INLINE Floats load_scales(const char* strips, int group, int half) {
  return load_factor(strips, group * (1 + BIASES), half);
}

INLINE Floats load_biases(const char* strips, int group, int half) {
  return load_factor(strips, 2 * group + 1, half);
}

// What a row's sums still lack. E2M1's levels are doubled, to make them integers.
#define HAS_ROW_SCALES (FORMAT == FP8 || SCALES == FP8)
#define ROW_FACTOR ((HAS_ROW_SCALES ? 256.0f : 1.0f) * (FORMAT == E2M1 ? 0.5f : 1.0f))

#if INTEGERS

#define BLOCK_BYTES (2 * BITS * VECTOR_BYTES)

// A code gives a level, and stands for (level - ZERO) * scale + bias. Levels are unsigned bytes,
// except that only VNNI can multiply those above 127: elsewhere, such layouts have signed levels.
#define TOP_LEVEL (FORMAT == E2M1 ? 24 : FORMAT == IQ4 ? 255 : (1 << BITS) - 1)
#if USE_VNNI
#define SIGNED_LEVELS 0
#else
#define SIGNED_LEVELS (TOP_LEVEL > 127)
#endif
#define ZERO ((BIASES ? 0 : (TOP_LEVEL + 1) / 2) - 128 * SIGNED_LEVELS)

typedef int8_t Levels __attribute__((vector_size(VECTOR_BYTES)));

#ifdef LEVELS
INLINE Levels look_up(Levels codes) {
  typedef int8_t Table __attribute__((vector_size(16)));
  const Table table = (Table){LEVELS} + (int8_t)ZERO;
#if LANES == 16
  return (Levels)_mm512_shuffle_epi8(_mm512_broadcast_i32x4((__m128i)table), (__m512i)codes);
#elif LANES == 8
  return (Levels)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)table), (__m256i)codes);
#elif defined(__aarch64__)
  return (Levels)vqtbl1q_s8((int8x16_t)table, (uint8x16_t)codes);
#else
  ROLLED for (int i = 0; i < VECTOR_BYTES; i++) codes[i] = table[codes[i]];
  return codes;
#endif
}
#endif

// A mask of bits `from` up to `to` in each byte.
INLINE uint32_t byte_bits(int from, int to) { return ((1u << to) - (1u << from)) * 0x01010101u; }

// The levels of columns 4 * quad and the next three of a block, for one half of its rows.
INLINE Levels load_levels(const char* block, int half, int quad) {
  int shift = quad * BITS % 8, here = min(BITS, 8 - shift);
  const char* at = block + (quad * BITS / 8 * 2 + half) * VECTOR_BYTES;
  Words codes = (Words)load(at) >> shift & byte_bits(0, here);
  if (here < BITS) codes |= (Words)load(at + 2 * VECTOR_BYTES) << here & byte_bits(here, BITS);
#ifdef LEVELS
  return look_up((Levels)codes);
#else
  return (Levels)codes;
#endif
}

#else

#define STRIP_BYTES (PANEL * BITS / 8)

#endif
