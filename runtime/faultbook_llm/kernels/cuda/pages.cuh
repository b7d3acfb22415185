// A head's share of a page on CUDA: keys and values alike are [token][dimension].
#pragma once

#include "common.cuh"

INLINE int padded_head(const PagedCache& c) { return (c.head_size + 15) / 16 * 16; }

// The vector at `position` of `token`'s sequence. Value heads follow the key heads.
INLINE unsigned short* cached_head(const PagedCache& c, int token, int position, int head) {
  int page = c.table[(size_t)c.sequences[token] * c.table_stride + position / PAGE];
  return c.data + page * c.page_stride + (head * PAGE + position % PAGE) * padded_head(c);
}
