// ldmatrix, stmatrix, movmatrix and mma.
//
// All fragments are built from one tile: 8 rows of 16 bytes, of which lane l holds row l / 4,
// bytes 4 * (l % 4) onwards. A's registers go down and then across; B is held transposed.
#include <string.h>

#include "engine.h"

typedef union {
  u32 words[WARP];
  u16 halves[8][8];
} Tile;

static void transpose(Tile* tile) {
  Tile old = *tile;
  for (int row = 0; row < 8; row++) {
    for (int column = 0; column < 8; column++) tile->halves[row][column] = old.halves[column][row];
  }
}

// Lanes 8m to 8m + 7 give the rows of matrix m, as generic addresses.
static u8* row_of(Thread* t, u32 kind) {
  u64 address = (u64)t->in[1] << 32 | t->in[0];
  u32 access = ACCESS(t->resume, kind, 16);
  if (!in_window(address, SHARED_SLOT)) fail(t, OUT_OF_BOUNDS, SHARED, address, access);
  return sim_shared(t, address, access);
}

static void load(Thread* lanes, u32 variant) {
  for (u32 m = 0; m < (variant & ~MATRIX_TRANSPOSED); m++) {
    Tile tile;
    for (int row = 0; row < 8; row++)
      memcpy(tile.halves[row], row_of(&lanes[8 * m + row], READ), 16);
    if (variant & MATRIX_TRANSPOSED) transpose(&tile);
    for (int lane = 0; lane < WARP; lane++) lanes[lane].out[m] = tile.words[lane];
  }
}

static Tile gather(const Thread* lanes, u32 operand) {
  Tile tile;
  for (int lane = 0; lane < WARP; lane++) tile.words[lane] = lanes[lane].in[operand];
  return tile;
}

static void store(Thread* lanes, u32 variant) {
  for (u32 m = 0; m < (variant & ~MATRIX_TRANSPOSED); m++) {
    Tile tile = gather(lanes, 2 + m);
    if (variant & MATRIX_TRANSPOSED) transpose(&tile);
    for (int row = 0; row < 8; row++)
      memcpy(row_of(&lanes[8 * m + row], WRITE), tile.halves[row], 16);
  }
}

static void move(Thread* lanes) {
  Tile tile = gather(lanes, 0);
  transpose(&tile);
  for (int lane = 0; lane < WARP; lane++) lanes[lane].out[0] = tile.words[lane];
}

static u32 element_bits(Format format) {
  return format == TF32 ? 32 : format <= BF16 ? 16 : format >= S4 ? 4 : 8;
}

// Integer elements and their products' sums are small enough to be exact as floats.
static void decode(const Tile* tile, Format format, f32* values) {
  const u16* halves = (const u16*)tile;
  u32 bits = element_bits(format), count = sizeof *tile * 8 / bits;
  if (format == BF16) {
    for (u32 i = 0; i < 64; i++) values[i] = widen_bf16(halves[i]);
    return;
  }
  if (format == F16) {
    for (u32 i = 0; i < 64; i++) values[i] = widen_f16(halves[i]);
    return;
  }
  for (u32 i = 0; i < count; i++) {
    u32 word = tile->words[i * bits / 32];
    s64 code = extract_bits(word, i * bits % 32, bits, 32, format == S8 || format == S4);
    values[i] = format >= S8     ? code
                : format == TF32 ? as_f32(word & ~0x1fffu)
                                 : sim_widen(code, format);
  }
}

typedef f32 Row __attribute__((vector_size(8 * sizeof(f32))));

static void multiply(Thread* lanes, u32 variant) {
  Format a_format = variant & 15, b_format = variant >> 4 & 15;
  u32 a_count = variant >> 8 & 15, b_count = variant >> 12 & 15, halves = a_count / b_count;
  u32 half_c = variant >> 16 & 1, half_d = variant >> 17 & 1, saturating = variant >> 18 & 1;
  u32 depth = 128 / element_bits(a_format);

  Row product[16] = {0};
  for (u32 step = 0; step < b_count; step++) {
    f32 a[256], b[256];
    Row b_rows[32];
    Tile tile = gather(lanes, a_count + step);
    decode(&tile, b_format, b);
    for (u32 k = 0; k < depth; k++) {
      for (u32 n = 0; n < 8; n++) b_rows[k][n] = b[n * depth + k];
    }
    for (u32 half = 0; half < halves; half++) {
      tile = gather(lanes, step * halves + half);
      decode(&tile, a_format, a);
      for (u32 k = 0; k < depth; k++) {
        for (u32 m = 0; m < 8; m++) product[8 * half + m] += a[m * depth + k] * b_rows[k];
      }
    }
  }

  for (u32 lane = 0; lane < WARP; lane++) {
    const u32* c = lanes[lane].in + a_count + b_count;
    u32* d = lanes[lane].out;
    for (u32 i = 0; i < 2 * halves; i++) {
      f32 sum = product[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
      if (a_format >= S8) {
        s64 total = (s64)sum + (s32)c[i];
        d[i] = saturating ? clamp(total, -0x80000000ll, 0x7fffffff) : total;
        continue;
      }
      sum += half_c ? widen_f16(((const u16*)c)[i]) : as_f32(c[i]);
      if (half_d) {
        ((u16*)d)[i] = sim_narrow(sum, F16, RN, 0);
      } else {
        d[i] = f32_bits(sum);
      }
    }
  }
}

void complete_matrix(Thread* lanes) {
  u32 variant = lanes->wait >> 8;
  switch (lanes->wait & 0xff) {
    case LOAD_MATRIX:
      return load(lanes, variant);
    case STORE_MATRIX:
      return store(lanes, variant);
    case MOVE_MATRIX:
      return move(lanes);
    default:
      return multiply(lanes, variant);
  }
}
