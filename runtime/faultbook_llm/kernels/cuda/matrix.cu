// Looks up embeddings. A block is a token, and its threads take the row's chunks in turn.
#include "weights.cuh"

KERNEL(128) embed(const EmbedArgs a) {
  size_t row = a.tokens[blockIdx.x];
  float multiplier = a.multiplier * row_scale(a.w, row);
  float* out = a.out + (size_t)blockIdx.x * a.w.cols;
  for (int col = threadIdx.x * CHUNK; col < a.w.cols; col += blockDim.x * CHUNK) {
    float values[CHUNK];
    decode(fetch(a.w, row, col), values);
#pragma unroll
    for (int i = 0; i < CHUNK; i++) out[col + i] = values[i] * multiplier;
  }
}
