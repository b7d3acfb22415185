// Moves rows into and out of the panel layout.
#include "panel.h"

#ifdef STORED_BYTES
#include "ggml.h"
#endif

#if INTEGERS

// Takes the codes of 32 columns, each in a byte.
INLINE void pack_block(const uint32_t quads[8], char* block, int lane) {
  uint32_t words[BITS + 1] = {0};
  UNROLL for (int quad = 0; quad < 8; quad++) {
    uint32_t codes = quads[quad] ^ (FORMAT == AFFINE && SIGNED_LEVELS ? byte_bits(7, 8) : 0);
    int shift = quad * BITS % 8, here = min(BITS, 8 - shift);
    words[quad * BITS / 8] |= (codes & byte_bits(0, here)) << shift;
    words[quad * BITS / 8 + 1] |= (codes & byte_bits(here, BITS)) >> here;
  }
  UNROLL for (int word = 0; word < BITS; word++) {
    memcpy(block + (word * PANEL + lane) * 4, &words[word], 4);
  }
}

// Takes the codes of a step, of which the row has `count` columns. Its last block may have 16.
INLINE void pack_codes(const char* from, int count, char* to, int lane) {
  for (int b = 0; b < STEP / 32; b++, from += 4 * BITS) {
    uint8_t stream[4 * BITS + 4] = {0};
    count >= 32 ? memcpy(stream, from, 4 * BITS) : memcpy(stream, from, 2 * BITS);
    uint32_t quads[8] = {0};
    UNROLL for (int quad = 0; quad < 8; quad++) {
      uint32_t four;
      memcpy(&four, stream + quad * BITS / 2, sizeof four);
      four >>= 4 * quad * BITS % 8;
      UNROLL for (int i = 0; i < 4; i++) quads[quad] |= (four >> i * BITS & ((1 << BITS) - 1))
                                                        << 8 * i;
    }
    pack_block(quads, to + b * BLOCK_BYTES, lane);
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

INLINE void pack_scale(const void* from, char* step, int strip, int lane) {
  int size = element_bytes(SCALES);
  memcpy(step + strip * SCALE_BYTES + strip_index(SCALES, lane) * size, from, size);
}

// Moves the step of one row that starts at `col` into its lane.
#ifdef STORED_BYTES

// A GGUF block is one step.
INLINE void pack_step(const PackArgs* a, size_t row, int col, char* step, int lane) {
  Block block = block_of(a, row, col);
  UNROLL for (int b = 0; b < STEP / 32; b++) {
    uint32_t quads[8];
    UNROLL for (int quad = 0; quad < 8; quad++) quads[quad] = block_codes(block, 32 * b + 4 * quad);
    pack_block(quads, step + HEADER_BYTES + b * BLOCK_BYTES, lane);
  }
  UNROLL for (int bias = 0; bias <= BIASES; bias++) {
    pack_scale(&(uint32_t){block_scale(block, bias)}, step, bias, lane);
  }
#if FACTOR_BITS
  uint64_t stream = 0;
  UNROLL for (int i = 0; i < FACTORS; i++) {
    int bit = i * FACTOR_BITS, factor = block_factor(block, i / (1 + BIASES), i % (1 + BIASES));
    stream |= (uint64_t)(factor & ((1 << FACTOR_BITS) - 1)) << bit % 32;
    if (bit % 32 + FACTOR_BITS < 32) continue;
    memcpy(step + STRIPS_BYTES + (bit / 32 * PANEL + lane) * 4, &stream, 4);
    stream >>= 32;
  }
#endif
}

#else

INLINE void pack_step(const PackArgs* a, size_t row, int col, char* step, int lane) {
  size_t cols = a->w.cols, at = row * cols + col;
  pack_codes(a->data + at * BITS / 8, cols - col, step + HEADER_BYTES, lane);
  UNROLL for (int i = 0; i < FACTORS; i++) {
    size_t first = i / (1 + BIASES) * GROUP;
    const char* from = i % (1 + BIASES) ? a->biases : a->scales;
    from = col + first < cols ? from + (at + first) / GROUP * element_bytes(SCALES) : "\0\0\0";
    pack_scale(from, step, i, lane);
  }
}

#endif

INLINE char* panel_at(const Matrix* w, int expert, int place) {
  return (char*)w->data + ((size_t)expert * panel_count(w) + place / PANEL) * panel_bytes(w->cols);
}

KERNEL(pack, PackArgs) {
  // A copy, which the compiler knows that no store changes.
  const PackArgs a = *args;
  int first = task * a.task_rows, last = min(a.rows, first + a.task_rows);
  // Each row writes a little of each of a panel's lines. So many columns' lines stay in the cache.
  enum { RUN = 4096 / BITS / 256 * 256 + 256 };
  for (int start = 0; start < a.w.cols; start += RUN) {
    for (int row = first; row < last; row++) {
      int place = row_place(&a.w, a.first_row + row);
      char* step = panel_at(&a.w, a.expert, place) + (size_t)(start / STEP) * STEP_BYTES;
      for (int col = start; col < min(start + RUN, a.w.cols); col += STEP, step += STEP_BYTES) {
        pack_step(&a, row, col, step, place % PANEL);
      }
    }
  }
}

// A task is a token.
KERNEL(embed, EmbedArgs) {
  const Matrix* w = &args->w;
  int row = args->tokens[task], lane = row % PANEL;
  float multiplier = args->multiplier * ROW_FACTOR * (HAS_ROW_SCALES ? w->row_scales[row] : 1.0f);
  float* out = args->out + (size_t)task * w->cols;
  const char *panel = panel_at(w, 0, row), *strips = NULL;
  Multiplied room;
  for (int col = 0; col < w->cols; col++) {
    const char* step = panel + (size_t)(col / STEP) * STEP_BYTES;
    if (col % STEP == 0) strips = strips_of(step, room);
    float value = unpack_code(step + HEADER_BYTES, col % STEP, lane);
    if (SCALED) value *= load_scales(strips, col % STEP / GROUP, lane / LANES)[lane % LANES];
    if (BIASES) value += load_biases(strips, col % STEP / GROUP, lane / LANES)[lane % LANES];
    float* to = out + (w->columns ? w->columns[col] : col);
    *to = args->accumulate ? *to + value * multiplier : value * multiplier;
  }
}
