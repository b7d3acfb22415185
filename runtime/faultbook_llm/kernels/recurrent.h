// Where a step finds a sequence's recurrent state, and where it leaves it.
//
// The two are different slots, so a step that fails can be run again. The state that is left is
// the one after the last token that is not a draft.
#pragma once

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

// The convolution's input from `back` tokens before this one, or null before the sequence began.
INLINE const float* earlier_row(const ConvolveArgs* a, int token, int back) {
  int within = 0;
  while (within < back && same_sequence(&a->state, token, token - within - 1)) within++;
  if (within == back) return a->x + (size_t)(token - back) * a->x_stride;
  const float* kept = state_before(&a->state, token);
  return kept ? kept + (size_t)(a->taps - 1 - back + within) * a->channels : 0;
}

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }

// What a head's state is multiplied by before a token is written to it.
INLINE float decay_of(const DeltaRuleArgs* a, int head, float time_step) {
  float x = time_step + a->dt_bias[head];
  return expf(-expf(a->a_log[head]) * (x > 20 ? x : log1pf(expf(x))));
}
