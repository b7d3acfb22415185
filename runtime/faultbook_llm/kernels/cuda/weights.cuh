// How a GPU stores a matrix, and reads it a chunk of columns at a time. Fetching is apart from
// decoding, so that a kernel can have several loads in flight.
//
// Kernels walk a matrix in lines. Line order is row order, except in a gated matrix, where each
// gate row is followed by the row that it multiplies.
//
// Dense weights lie as the checkpoint has them. RAGGED marks rows too odd for 16-byte loads.
// Packed weights lie in quads of four lines. A chunk is 32 codes, which is BITS words, and a quad
// is [word][chunk][line]. So at any bit width, lanes on consecutive chunks make coalesced 16-byte
// loads. A quad's scales are [group][scales, biases][line], or for NVFP4 [chunk][line][block].
#pragma once

#include "common.cuh"

#define QUANTIZED (FORMAT >= AFFINE)

// Lines past the end repeat the last row, so that loads need no guard.
INLINE size_t row_of(const Matrix& w, int expert, int line) {
  line = min(line, w.rows - 1);
  return (size_t)expert * w.rows + (w.gated ? line / 2 + line % 2 * (w.rows / 2) : line);
}

INLINE float row_scale(const Matrix& w, size_t row) {
  return FORMAT == NVFP4 ? w.row_scales[row] : 1.0f;
}

#if QUANTIZED

constexpr int CHUNK = 32;

struct Chunk {
  unsigned words[BITS];
  // Affine: the scale and the bias. NVFP4: the scales of the two blocks.
  float first, second;
};

INLINE size_t quad_of(const Matrix& w, int expert, int line) {
  return (size_t)expert * ceil_div(w.rows, 4) + min(line, w.rows - 1) / 4;
}

INLINE unsigned* quad_words(const Matrix& w, size_t quad, int word, int col) {
  return (unsigned*)w.data + ((quad * BITS + word) * ceil_div(w.cols, CHUNK) + col / CHUNK) * 4;
}

// In elements of the scales' own type.
INLINE size_t quad_scales(const Matrix& w, size_t quad, int col) {
  constexpr int SPAN = FORMAT == NVFP4 ? CHUNK : GROUP;
  return (quad * ceil_div(w.cols, SPAN) + col / SPAN) * 8;
}

// NVFP4's codes and scales are shifted into float16 bit patterns, which needs no FP4 or FP8
// hardware. That leaves codes 2^14 times too small, and scales 2^8 times.
INLINE void set_block_scales(Chunk& chunk, unsigned bytes) {
  chunk.first = widen_f16((bytes & 0x7f) << 7) * 4194304.0f;
  chunk.second = widen_f16((bytes & 0x7f00) >> 1) * 4194304.0f;
}

INLINE Chunk fetch(const Matrix& w, int expert, int line, int col) {
  size_t quad = quad_of(w, expert, line), scales = quad_scales(w, quad, col);
  int place = min(line, w.rows - 1) % 4;
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < BITS; i++) chunk.words[i] = __ldg(quad_words(w, quad, i, col) + place);
  if constexpr (FORMAT == NVFP4) {
    set_block_scales(chunk, __ldg((const unsigned short*)w.scales + scales / 2 + place));
  } else {
    chunk.first = load_float<SCALES>(w.scales, scales + place);
    chunk.second = load_float<SCALES>(w.scales, scales + 4 + place);
  }
  return chunk;
}

// Four lines from `line`, which is a multiple of four.
INLINE void fetch_four(const Matrix& w, int expert, int line, int col, Chunk* out) {
  size_t quad = quad_of(w, expert, line), at = quad_scales(w, quad, col);
  unsigned words[8];
#pragma unroll
  for (int i = 0; i < BITS; i++) {
    load_words<4>(quad_words(w, quad, i, col), words);
#pragma unroll
    for (int r = 0; r < 4; r++) out[r].words[i] = words[r];
  }
  constexpr int BYTES = FORMAT == NVFP4 ? 1 : SCALES == F32 ? 4 : 2;
  load_words<2 * BYTES>((const char*)w.scales + at * BYTES, words);
#pragma unroll
  for (int r = 0; r < 4; r++) {
    if constexpr (FORMAT == NVFP4) {
      set_block_scales(out[r], words[r / 2] >> r % 2 * 16);
    } else if constexpr (SCALES == F32) {
      out[r].first = __uint_as_float(words[r]), out[r].second = __uint_as_float(words[4 + r]);
    } else {
      float scales[2], biases[2];
      widen_pair<SCALES>(words[r / 2], scales);
      widen_pair<SCALES>(words[2 + r / 2], biases);
      out[r].first = scales[r % 2], out[r].second = biases[r % 2];
    }
  }
}

#if FORMAT == AFFINE

// 1 + code / 2^BITS. OR-ing the code into a mantissa avoids the slow integer conversion.
INLINE float level(const Chunk& chunk, int i) {
  int word = i * BITS / 32, left = 23 - BITS - i * BITS % 32;
  unsigned bits = left >= 0 ? chunk.words[word] << left : chunk.words[word] >> -left;
  if (i * BITS % 32 + BITS > 32) bits |= chunk.words[(word + 1) % BITS] << (32 + left);
  return __uint_as_float(bits & ((1 << BITS) - 1) << (23 - BITS) | 0x3f800000u);
}

INLINE void decode(const Chunk& chunk, float* out) {
#pragma unroll
  for (int i = 0; i < CHUNK; i++) {
    out[i] = fmaf(level(chunk, i) - 1.0f, chunk.first * (1 << BITS), chunk.second);
  }
}

// The scale and the bias apply once, to sums.
INLINE float dot(const Chunk& chunk, const float* x, float sum_of_x) {
  float sum = -sum_of_x;
#pragma unroll
  for (int i = 0; i < CHUNK; i++) sum = fmaf(level(chunk, i), x[i], sum);
  return fmaf(sum, chunk.first * (1 << BITS), chunk.second * sum_of_x);
}

#else

INLINE void levels(const Chunk& chunk, float* out) {
#pragma unroll
  for (int i = 0; i < CHUNK / 2; i++) {
    unsigned codes = chunk.words[i / 4] >> i % 4 * 4;
    float pair[2];
    widen_pair<F16>((codes & 0x00070007u) << 9 | (codes & 0x00080008u) << 12, pair);
    out[i / 4 * 8 + i % 4] = pair[0], out[i / 4 * 8 + i % 4 + 4] = pair[1];
  }
}

INLINE void decode(const Chunk& chunk, float* out) {
  levels(chunk, out);
#pragma unroll
  for (int i = 0; i < CHUNK; i++) out[i] *= i < 16 ? chunk.first : chunk.second;
}

INLINE float dot(const Chunk& chunk, const float* x, float) {
  float values[CHUNK], sums[2] = {};
  levels(chunk, values);
#pragma unroll
  for (int i = 0; i < CHUNK; i++) sums[i / 16] = fmaf(values[i], x[i], sums[i / 16]);
  return fmaf(sums[0], chunk.first, sums[1] * chunk.second);
}

#endif
#else

constexpr int CHUNK = RAGGED ? 1 : FORMAT == F32 ? 4 : 8;
constexpr int CHUNK_WORDS = RAGGED ? 1 : 4;

struct Chunk {
  unsigned words[CHUNK_WORDS];
};

INLINE Chunk fetch(const Matrix& w, int expert, int line, int col) {
  size_t at = row_of(w, expert, line) * w.cols + col;
  Chunk chunk;
  if constexpr (RAGGED) {
    chunk.words[0] = __float_as_uint(load_float<FORMAT>(w.data, at));
  } else {
    load_words<CHUNK_WORDS>((const char*)w.data + at * (FORMAT == F32 ? 4 : 2), chunk.words);
  }
  return chunk;
}

INLINE void fetch_four(const Matrix& w, int expert, int line, int col, Chunk* out) {
#pragma unroll
  for (int r = 0; r < 4; r++) out[r] = fetch(w, expert, line + r, col);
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

INLINE float dot(const Chunk& chunk, const float* x, float) {
  float values[CHUNK], sum = 0;
  decode(chunk, values);
#pragma unroll
  for (int i = 0; i < CHUNK; i++) sum = fmaf(values[i], x[i], sum);
  return sum;
}

#endif
