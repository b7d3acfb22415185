// Reads weights in the layout that checkpoints use, a chunk of one row at a time. Fetching is
// apart from decoding, so that a kernel can have several rows' loads in flight.
// RAGGED marks rows whose length rules out the wide loads.
#pragma once

#include "common.cuh"

#if FORMAT == AFFINE

constexpr int CHUNK = 32;

struct Chunk {
  unsigned words[BITS];
  float scale, bias;
};

INLINE Chunk fetch(const Matrix& w, size_t row, int col) {
  size_t at = row * w.cols + col;
  Chunk chunk;
  load_words<BITS>((const unsigned*)w.data + at / 32 * BITS, chunk.words);
  chunk.scale = load_float<SCALES>(w.scales, at / GROUP);
  chunk.bias = load_float<SCALES>(w.biases, at / GROUP);
  return chunk;
}

INLINE void decode(const Chunk& chunk, float* out) {
#pragma unroll
  for (int i = 0; i < CHUNK; i++) {
    int word = i * BITS / 32, shift = i * BITS % 32;
    unsigned code = chunk.words[word] >> shift;
    if (shift + BITS > 32) code |= chunk.words[(word + 1) % BITS] << (32 - shift);
    // Placing the code in the mantissa of 2^23 avoids the slow integer conversion.
    float value = __uint_as_float(code & ((1 << BITS) - 1) | 0x4b000000u) - 8388608.0f;
    out[i] = fmaf(value, chunk.scale, chunk.bias);
  }
}

#elif FORMAT == NVFP4

constexpr int CHUNK = RAGGED ? 16 : 32;

struct Chunk {
  unsigned words[CHUNK / 8];
  unsigned scales;
};

INLINE Chunk fetch(const Matrix& w, size_t row, int col) {
  size_t at = row * w.cols + col;
  Chunk chunk;
  load_words<CHUNK / 8>((const unsigned*)w.data + at / 8, chunk.words);
  chunk.scales = RAGGED ? __ldg((const unsigned char*)w.scales + at / 16)
                        : __ldg((const unsigned short*)w.scales + at / 32);
  return chunk;
}

// Codes and scales are shifted into float16 bit patterns, which needs no FP4 or FP8 hardware.
// That leaves codes 2^14 times too small, and scales 2^8 times.
INLINE void decode(const Chunk& chunk, float* out) {
#pragma unroll
  for (int word = 0; word < CHUNK / 8; word++) {
    float scale = widen_f16((chunk.scales >> word / 2 * 8 & 0x7f) << 7) * 4194304.0f;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      unsigned codes = chunk.words[word] >> 4 * i;
      float pair[2];
      widen_pair<F16>((codes & 0x00070007u) << 9 | (codes & 0x00080008u) << 12, pair);
      out[8 * word + i] = pair[0] * scale;
      out[8 * word + i + 4] = pair[1] * scale;
    }
  }
}

#else

constexpr int CHUNK = RAGGED ? 1 : 8;
constexpr int CHUNK_WORDS = RAGGED ? 1 : FORMAT == F32 ? 8 : 4;

struct Chunk {
  unsigned words[CHUNK_WORDS];
};

INLINE Chunk fetch(const Matrix& w, size_t row, int col) {
  size_t at = row * w.cols + col;
  Chunk chunk;
  if constexpr (RAGGED) {
    chunk.words[0] = __float_as_uint(load_float<FORMAT>(w.data, at));
  } else {
    load_words<CHUNK_WORDS>((const char*)w.data + at * (FORMAT == F32 ? 4 : 2), chunk.words);
  }
  return chunk;
}

INLINE void decode(const Chunk& chunk, float* out) {
#pragma unroll
  for (int i = 0; i < CHUNK_WORDS; i++) {
    if constexpr (CHUNK_WORDS == CHUNK) {
      out[i] = __uint_as_float(chunk.words[i]);
    } else {
      widen_pair<FORMAT>(chunk.words[i], out + 2 * i);
    }
  }
}

#endif

INLINE float row_scale(const Matrix& w, size_t row) {
  return FORMAT == NVFP4 ? w.row_scales[row] : 1.0f;
}
