// A head's share of a page on the CPU. Keys are [dimension][token] and values [token][dimension],
// so that both of attention's products run down vector lanes, as a weight panel's do.
#pragma once

#include "simd.h"
// After simd.h, which defines INLINE.
#include "faults.h"

INLINE int padded_head(const PagedCache* c) { return (c->head_size + 15) / 16 * 16; }

INLINE int page_of(const PagedCache* c, int token, int position) {
  return c->table[(size_t)c->sequences[token] * c->table_stride + position / PAGE];
}

// The page that holds `position` of `token`'s sequence. Value heads follow the key heads.
INLINE uint16_t* head_page(const PagedCache* c, int token, int position, int head) {
  int page = page_of(c, token, position);
  return c->data + (is_page(c, page) ? page : 0) * c->page_stride + head * PAGE * padded_head(c);
}
