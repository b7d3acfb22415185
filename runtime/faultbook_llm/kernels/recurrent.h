// Where a step finds a sequence's recurrent state, and where it leaves it.
//
// The two are different slots, so a step that fails can be run again. The state that is left is
// the one after the last token that is not a draft.
#pragma once

#include "faults.h"

INLINE bool same_sequence(const RecurrentState* s, int token, int other) {
  return other >= 0 && other < s->tokens && s->sequences[other] == s->sequences[token];
}

// Null at the start of a sequence, where the state is zero.
INLINE const float* state_before(const RecurrentState* s, int token) {
  int slot = s->inputs[s->sequences[token]].source;
  return slot < 0 ? 0 : s->data + slot * s->slot_stride;
}

INLINE float* state_after(const RecurrentState* s, int token) {
  return s->data + s->inputs[s->sequences[token]].target * s->slot_stride;
}

INLINE bool is_draft(const RecurrentState* s, int token) {
  return s->positions[token] >= s->inputs[s->sequences[token]].length;
}

INLINE bool leaves_state(const RecurrentState* s, int token) {
  return !is_draft(s, token) && (!same_sequence(s, token, token + 1) || is_draft(s, token + 1));
}

// A row of the convolution's input, which is still to be multiplied `by` another if it has one.
typedef struct {
  const float *x, *by;
} Input;

// The one from `back` tokens before this token. Before the sequence began, its x is null.
INLINE Input earlier_input(const ConvolveArgs* a, int token, int back) {
  Input in = {0, 0};
  int within = 0;
  while (within < back && same_sequence(&a->state, token, token - within - 1)) within++;
  if (within == back) {
    size_t row = (size_t)(token - back) * a->x_stride;
    in.x = a->x + row, in.by = a->by ? a->by + row : 0;
  } else if ((in.x = state_before(&a->state, token))) {
    in.x += (size_t)(a->taps - 1 - back + within) * a->channels;
  }
  return in;
}

// Where the input that meets this tap is kept for the next step, if it is.
INLINE float* kept_input(const ConvolveArgs* a, int token, int tap) {
  if (!tap || !leaves_state(&a->state, token)) return 0;
  return state_after(&a->state, token) + (size_t)(tap - 1) * a->channels;
}

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }

INLINE float time_step(const Scan* s, size_t token, int head) {
  float x = s->time_steps[token * s->gates_stride + head] + s->dt_bias[head];
  return x > 20 ? x : log1pf(expf(x));
}

// Clamping by comparison lets a NaN through.
INLINE float mamba_step(const MambaArgs* a, size_t token, int head) {
  float step = time_step(&a->scan, token, head);
  return step < a->least_step ? a->least_step : step > a->most_step ? a->most_step : step;
}

// What a head's state is multiplied by before a token is written to it.
INLINE float decay_of(const Scan* s, int head, float step) {
  return expf(-expf(s->a_log[head]) * step);
}
