// What kernels tell the host, through the records of the generated errors.h.
#pragma once
#ifndef __CUDACC__
#include <stdbool.h>
#endif

#include "errors.h"

// An index that is out of range is reported, and must then not be used.
INLINE bool is_page(const PagedCache* c, int page) {
  if ((unsigned)page < (unsigned)c->pages) return true;
  faultbook_errors_record* record = (faultbook_errors_record*)c->record;
  faultbook_errors_raise_invalid_paged_kv_unknown_page(record, page, page, c->pages);
  return false;
}

INLINE bool is_expert(const Matrix* w, int expert, int* record) {
  if ((unsigned)expert < (unsigned)w->count) return true;
  faultbook_errors_raise_invalid_matrix_index((faultbook_errors_record*)record, expert, w->count);
  return false;
}

// Says where a sequence first had a value that is not finite.
//
// One such value in a row spoils all of the next product. So a kernel that reads that product
// need look at only one of its values, and calls this if it is not finite.
INLINE void blame(const Watch* watch, int row) {
  if (!watch->records) return;
  int token = watch->tokens ? watch->tokens[row] : row;
  int sequence = watch->sequences[token], position = watch->positions[token];
  if (sequence < 0) return;
  faultbook_errors_record* record = (faultbook_errors_record*)watch->records + sequence;
  for (int i = 0; i < watch->cols; i++) {
    if (fabsf(watch->hidden[(size_t)row * watch->cols + i]) < INFINITY) continue;
    // The host fills in the position of the logits, which may come in a later step.
    if (watch->layer < 0) {
      faultbook_errors_raise_non_finite_logits_in_embedding(record, 0, position);
    } else {
      faultbook_errors_raise_non_finite_logits_in_layer(record, 0, watch->layer, position);
    }
    return;
  }
}
