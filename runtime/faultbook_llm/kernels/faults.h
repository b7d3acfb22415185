// Tells the host where a sequence first had a value that is not finite.
//
// One such value in a row spoils all of the next product. So a kernel that reads that product
// need look at only one of its values, and calls this if it is not finite.
#pragma once
#include "errors.h"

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
