// A head's share of a page on CUDA: 16 x 16 tiles, each stored as the A operand of an MMA, so that
// a lane's 16-byte load is its fragment. Keys are [token][dimension], and values the transpose.
//
// Attention reads whole pages, and even a zero weight would let a stale NaN through. So the token
// that opens a page fills the rest of it with zeros.
#pragma once

#include "common.cuh"

INLINE int padded_head(const PagedCache& c) { return (c.head_size + 15) / 16 * 16; }

INLINE const int* pages_of(const PagedCache& c, int token) {
  return c.table + (size_t)max(c.sequences[token], 0) * c.table_stride;
}

// For reading: a page that is out of range is reported, and the first stands in for it.
INLINE int checked(const PagedCache& c, int page) { return is_page(&c, page) ? page : 0; }

// Value heads follow the key heads.
INLINE unsigned short* head_share(const PagedCache& c, int page, int head) {
  return c.data + page * c.page_stride + head * PAGE * padded_head(c);
}

INLINE int index_in_share(int place, int dim, bool value) {
  int row = value ? dim % 16 : place, col = value ? place : dim % 16;
  return dim / 16 * 256 + (row % 8 * 4 + col % 8 / 2) * 8 + (col / 8 * 2 + row / 8) * 2 + col % 2;
}

// Scores are kept in powers of two, which is what the hardware raises.
INLINE float query_scale(const AttentionArgs& a) { return a.scale * 1.44269504f; }

INLINE const float* query_of(const AttentionArgs& a, int token, int head) {
  return a.qkv.data + (size_t)token * a.qkv.stride + head * a.qkv.query_stride;
}

// The highest of the values of the eight lanes that differ in l / 4.
INLINE float column_max(float value) {
#pragma unroll
  for (int step = 4; step < 32; step *= 2) {
    value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
  }
  return value;
}

INLINE float column_sum(float value) {
#pragma unroll
  for (int step = 4; step < 32; step *= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

// What to subtract from scores whose highest is `top`, which is -infinity until a key is seen.
INLINE float shift_for(float top) { return top == -INFINITY ? 0 : top; }
