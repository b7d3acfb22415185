// Reads the blocks of a GGUF file. The macro named for their type, such as Q4_K, is defined.
//
// A block has its columns' codes, a float16 scale at SCALE_AT, and perhaps a float16 bias after it.
// In a block of 256 columns each group also has an integer to multiply each of those by, and the
// bias is to be subtracted.
#pragma once

typedef const unsigned char* Block;

// `bits` bits from `shift` on, of each of four bytes.
INLINE unsigned fields(Block at, int shift, int bits) {
  unsigned word;
  memcpy(&word, at, 4);
  return word >> shift & ((1u << bits) - 1) * 0x01010101u;
}

// The lowest bits of `run` bytes hold `run` codes, and the bits above them the next `run`.
INLINE unsigned runs_of(Block at, int bits, int run, int col) {
  int planes = 8 / bits;
  return fields(at + col / run / planes * run + col % run, col / run % planes * bits, bits);
}

// Four bits of a stream, each as the fifth bit of a byte.
INLINE unsigned fifth_bits(Block at, int col) {
  return ((at[col / 8] >> col % 8 & 15) * 0x00204081u & 0x01010101u) << 4;
}

// CODES gives those of `col` and the next three columns, each in a byte. FACTOR gives group g's
// integer for the scale, or for the bias.
#if Q8_0
#define CODES fields(b + 2 + col, 0, 8) ^ 0x80808080u
#elif Q4_0 || IQ4_NL
#define CODES runs_of(b + 2, 4, 16, col)
#elif Q4_1
#define CODES runs_of(b + 4, 4, 16, col)
#elif Q5_0
#define CODES runs_of(b + 6, 4, 16, col) | fifth_bits(b + 2, col)
#elif Q5_1
#define CODES runs_of(b + 8, 4, 16, col) | fifth_bits(b + 4, col)
#elif MXFP4
#define CODES runs_of(b + 1, 4, 16, col)
#elif Q2_K
#define SCALE_AT 80
#define CODES runs_of(b + 16, 2, 32, col)
#define FACTOR b[g] >> 4 * bias & 15
#elif Q3_K
#define SCALE_AT 108
#define CODES runs_of(b + 32, 2, 32, col) | runs_of(b, 1, 32, col) << 2
#define FACTOR ((b[96 + g % 8] >> g / 8 * 4 & 15) | (b[104 + g % 4] >> g / 4 * 2 & 3) << 4) - 32
#elif Q4_K || Q5_K
#if Q4_K
#define CODES runs_of(b + 16, 4, 32, col)
#else
#define CODES runs_of(b + 48, 4, 32, col) | runs_of(b + 16, 1, 32, col) << 4
#endif
// The top two bits of the last four lie above the first four.
#define FACTOR \
  g < 4 ? b[4 + 4 * bias + g] & 63 : (b[8 + g] >> 4 * bias & 15) | b[4 * bias + g] >> 6 << 4
#elif Q6_K
#define SCALE_AT 208
#define CODES runs_of(b, 4, 64, col) | runs_of(b + 128, 2, 32, col) << 4
#define FACTOR (signed char)b[192 + g]
#elif IQ4_XS
#define CODES runs_of(b + 8, 4, 16, col)
#define FACTOR ((b[4 + g / 2] >> g % 2 * 4 & 15) | (b[2 + g / 4] >> g % 4 * 2 & 3) << 4) - 32
#endif
#ifndef SCALE_AT
#define SCALE_AT 0
#endif

#ifdef FACTOR
#define BLOCK_COLS 256
INLINE int block_factor(Block b, int g, int bias) { return FACTOR; }
#else
#define BLOCK_COLS 32
#endif

INLINE unsigned block_codes(Block b, int col) { return CODES; }

// The bits of the scale, or of a bias that is to be added.
INLINE unsigned block_scale(Block b, int bias) {
  if (SCALES == E8M0) return b[SCALE_AT];
  Block at = b + SCALE_AT + 2 * bias;
  return (at[0] | at[1] << 8) ^ (bias && BLOCK_COLS == 256 ? 0x8000 : 0);
}

// The block that holds a column of one of the rows that are being packed.
INLINE Block block_of(const PackArgs* a, size_t row, int col) {
  return (Block)a->data + (row * (a->w.cols / BLOCK_COLS) + col / BLOCK_COLS) * STORED_BYTES;
}
