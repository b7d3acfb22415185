// Moves rows into and out of the panel layout.
#include "panel.h"

#if INTEGERS

// Takes 32 columns, or the last 16.
static void pack_block(const char* from, int count, char* block, int lane) {
  uint8_t stream[4 * BITS + 4] = {0};
  if (count == 32) {
    memcpy(stream, from, 4 * BITS);
  } else {
    memcpy(stream, from, 2 * BITS);
  }
  uint32_t words[BITS + 1] = {0};
  UNROLL for (int quad = 0; quad < 8; quad++) {
    uint32_t four, codes = 0;
    memcpy(&four, stream + quad * BITS / 2, sizeof four);
    four >>= 4 * quad * BITS % 8;
    UNROLL for (int i = 0; i < 4; i++) codes |= (four >> i * BITS & ((1 << BITS) - 1)) << 8 * i;
    if (FORMAT == AFFINE && SIGNED_LEVELS) codes ^= byte_bits(7, 8);
    int shift = quad * BITS % 8, here = min(BITS, 8 - shift);
    words[quad * BITS / 8] |= (codes & byte_bits(0, here)) << shift;
    words[quad * BITS / 8 + 1] |= (codes & byte_bits(here, BITS)) >> here;
  }
  UNROLL for (int word = 0; word < BITS; word++) {
    memcpy(block + (word * PANEL + lane) * 4, &words[word], 4);
  }
}

// Takes the codes of a step, of which the row has `count` columns.
INLINE void pack_codes(const char* from, int count, char* to, int lane) {
  for (int b = 0; b < STEP / 32; b++) {
    pack_block(from + 4 * BITS * b, min(32, count), to + b * BLOCK_BYTES, lane);
  }
}

INLINE float unpack_code(const char* codes, int col, int lane) {
  Levels levels = load_levels(codes + col / 32 * BLOCK_BYTES, lane / LANES, col % 32 / 4);
  int8_t level = levels[lane % LANES * 4 + col % 4];
  return (SIGNED_LEVELS ? level : (uint8_t)level) - ZERO;
}

#else

INLINE int code_offset(int col, int lane) {
  return PAIRED ? 4 * lane + 2 * col : col * STRIP_BYTES + strip_index(FORMAT, lane) * BITS / 8;
}

INLINE void pack_codes(const char* from, int count, char* to, int lane) {
  for (int col = 0; col < STEP; col++) {
    memcpy(to + code_offset(col, lane), col < count ? from + col * BITS / 8 : "\0\0\0", BITS / 8);
  }
}

INLINE float unpack_code(const char* codes, int col, int lane) {
  if (PAIRED) return load_strip(BF16, codes + lane / LANES * VECTOR_BYTES, col)[lane % LANES];
  return load_strip(FORMAT, codes + col * STRIP_BYTES, lane / LANES)[lane % LANES];
}

#endif

static void pack_row(const PackArgs* a, size_t row, char* step, int lane) {
  int cols = a->w.cols, size = element_bytes(SCALES);
  const char* codes = a->data + row * cols * BITS / 8;
  for (int col = 0; col < cols; col += STEP, step += STEP_BYTES, codes += STEP * BITS / 8) {
    pack_codes(codes, cols - col, step + HEADER_BYTES, lane);
    UNROLL for (int i = 0; i < GROUPS * (1 + BIASES); i++) {
      int first = col + i / (1 + BIASES) * GROUP;
      const char* from = (i % (1 + BIASES) ? a->biases : a->scales);
      from = first < cols ? from + (row * cols + first) / GROUP * size : "\0\0\0";
      memcpy(step + i * SCALE_BYTES + strip_index(SCALES, lane) * size, from, size);
    }
  }
}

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
  int row = args->tokens[task], lane = row % PANEL;
  float multiplier = args->multiplier * ROW_FACTOR * (HAS_ROW_SCALES ? w->row_scales[row] : 1.0f);
  float* out = args->out + (size_t)task * w->cols;
  const char* panel = panel_at(w, 0, row);
  for (int col = 0; col < w->cols; col++) {
    const char* step = panel + (size_t)(col / STEP) * STEP_BYTES;
    float value = unpack_code(step + HEADER_BYTES, col % STEP, lane);
    if (SCALED) value *= load_scales(step, col % STEP / GROUP, lane / LANES)[lane % LANES];
    if (BIASES) value += load_biases(step, col % STEP / GROUP, lane / LANES)[lane % LANES];
    float* to = out + (w->columns ? w->columns[col] : col);
    *to = args->accumulate ? *to + value * multiplier : value * multiplier;
  }
}
