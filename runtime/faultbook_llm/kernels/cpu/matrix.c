// Moves rows into and out of the panel layout.
#include "panel.h"

#if QUANTIZED

static void pack_block(const char* from, int count, char* block, int lane) {
  static const uint8_t nvfp4_rank[16] = {7, 8, 9, 10, 11, 12, 13, 14, 7, 6, 5, 4, 3, 2, 1, 0};
  uint8_t stream[4 * BITS + 1] = {0};
  if (count == 32) {
    memcpy(stream, from, 4 * BITS);
  } else {
    memcpy(stream, from, 2 * BITS);
  }
  uint16_t words[BITS + 1][2] = {{0}};
  UNROLL for (int pair = 0; pair < 16; pair++) {
    UNROLL for (int parity = 0; parity < 2; parity++) {
      int bit = (2 * pair + parity) * BITS;
      unsigned code = (stream[bit / 8] | stream[bit / 8 + 1] << 8) >> bit % 8 & ((1 << BITS) - 1);
      if (FORMAT == NVFP4) code = nvfp4_rank[code % 16];
      code <<= pair * BITS % 16;
      words[pair * BITS / 16][parity] |= (uint16_t)code;
      words[pair * BITS / 16 + 1][parity] |= (uint16_t)(code >> 16);
    }
  }
  UNROLL for (int word = 0; word < BITS; word++) {
    memcpy(block + (lane / LANES * BITS + word) * VECTOR_BYTES + lane % LANES * 4, words[word], 4);
  }
}

static void pack_row(const PackArgs* a, size_t row, char* panel, int lane) {
  int cols = a->w.cols;
  for (int col = 0; col < cols; col += 32) {
    char* block = panel + (size_t)(col / STEP) * STEP_BYTES + HEADER_BYTES;
    pack_block(a->data + (row * cols + col) * BITS / 8, min(32, cols - col),
               block + col % STEP / 32 * BLOCK_BYTES, lane);
  }
  for (int col = 0; col < cols; col += GROUP) {
    char* step = panel + (size_t)(col / STEP) * STEP_BYTES;
    size_t group = (row * cols + col) / GROUP;
#if FORMAT == NVFP4
    step[col % STEP / GROUP * PANEL + lane] = a->scales[group];
#else
    int size = element_bytes(SCALES), at = strip_index(SCALES, lane) * size;
    memcpy(step + at, a->scales + group * size, size);
    memcpy(step + HEADER_BYTES / 2 + at, a->biases + group * size, size);
#endif
  }
}

static void unpack_row(const char* panel, int lane, int cols, float multiplier, float* out) {
  for (int col = 0; col < cols; col += 2) {
    const char* step = panel + (size_t)(col / STEP) * STEP_BYTES;
    Floats scales[2], biases[2];
    load_group(step, col % STEP / GROUP, scales, biases);
    const char* block = step + HEADER_BYTES + col % STEP / 32 * BLOCK_BYTES;
    Pairs codes = load_codes(block, lane / LANES, col % 32 / 2);
    float scale = scales[lane / LANES][lane % LANES], bias = biases[lane / LANES][lane % LANES];
    for (int i = 0; i < 2; i++)
      out[col + i] = (codes[lane % LANES * 2 + i] * scale + bias) * multiplier;
  }
}

#else

static void pack_row(const PackArgs* a, size_t row, char* panel, int lane) {
  int size = element_bytes(FORMAT), cols = a->w.cols;
  const char* from = a->data + row * cols * size;
  char* to = panel + strip_index(FORMAT, lane) * size;
  _Pragma("GCC unroll 8") for (ptrdiff_t col = 0; col < cols; col++) {
    memcpy(to + col * STRIP_BYTES, from + col * size, size);
  }
}

static void unpack_row(const char* panel, int lane, int cols, float multiplier, float* out) {
  for (ptrdiff_t col = 0; col < cols; col++) {
    Floats strip[2];
    load_strip(FORMAT, panel + col * STRIP_BYTES, strip);
    out[col] = strip[lane / LANES][lane % LANES] * multiplier;
  }
}

#endif

INLINE char* panel_at(const Matrix* w, int expert, int place) {
  return (char*)w->data + ((size_t)expert * panel_count(w) + place / PANEL) * panel_bytes(w->cols);
}

KERNEL(pack, PackArgs) {
  int first = task * args->task_rows, last = min(args->rows, first + args->task_rows);
  for (int row = first; row < last; row++) {
    int place = row_place(&args->w, args->first_row + row);
    pack_row(args, row, panel_at(&args->w, args->expert, place), place % PANEL);
  }
}

// A task is a token.
KERNEL(embed, EmbedArgs) {
  const Matrix* w = &args->w;
  int row = args->tokens[task];
  float multiplier = args->multiplier * (FORMAT == NVFP4 ? w->row_scales[row] : 1.0f);
  float* out = args->out + (size_t)task * w->cols;
  unpack_row(panel_at(w, 0, row), row % PANEL, w->cols, multiplier, out);
}
