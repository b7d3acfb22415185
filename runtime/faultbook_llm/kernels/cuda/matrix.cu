// Moves rows into and out of the layout of weights.cuh. A block is a row, and its threads take
// the row's chunks in turn.
#include "weights.cuh"

KERNEL(128) embed(const EmbedArgs a) {
  int row = a.tokens[blockIdx.x];
  float multiplier = a.multiplier * row_scale(a.w, row);
  float* out = a.out + (size_t)blockIdx.x * a.w.cols;
  for (int col = threadIdx.x * CHUNK; col < a.w.cols; col += blockDim.x * CHUNK) {
    float values[CHUNK];
    decode(fetch(a.w, 0, row, col), values);
#pragma unroll
    for (int i = 0; i < CHUNK; i++) {
      if (col + i < a.w.cols) out[col + i] = values[i] * multiplier;
    }
  }
}

#if QUANTIZED
template <typename Scale>
INLINE void pack_scales(const PackArgs& a, size_t from, size_t to) {
  ((Scale*)a.w.scales)[to] = ((const Scale*)a.scales)[from];
  ((Scale*)a.w.scales)[to + 4] = ((const Scale*)a.biases)[from];
}

KERNEL(128) pack(const PackArgs a) {
  const Matrix& w = a.w;
  int row = a.first_row + blockIdx.x, half = w.rows / 2;
  int line = w.gated ? row % half * 2 + row / half : row, place = line % 4;
  size_t quad = quad_of(w, a.expert, line), start = (size_t)blockIdx.x * w.cols;
  for (int col = threadIdx.x * CHUNK; col < w.cols; col += blockDim.x * CHUNK) {
    // An NVFP4 row may end in half a chunk, which is filled up with zeros.
    bool whole = col + CHUNK <= w.cols;
    const unsigned* words = (const unsigned*)(a.data + (start + col) * BITS / 8);
    for (int i = 0; i < BITS; i++) {
      quad_words(w, quad, i, col)[place] = whole || i < BITS / 2 ? words[i] : 0;
    }
    size_t from = (start + col) / GROUP, to = quad_scales(w, quad, col);
    if constexpr (FORMAT == NVFP4) {
      char* pair = (char*)w.scales + to + 2 * place;
      pair[0] = a.scales[from], pair[1] = whole ? a.scales[from + 1] : 0;
    } else if (col % GROUP == 0) {
      SCALES == F32 ? pack_scales<float>(a, from, to + place)
                    : pack_scales<short>(a, from, to + place);
    }
  }
}
#endif
