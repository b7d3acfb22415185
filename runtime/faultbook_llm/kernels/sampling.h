// What both devices' samplers must agree on, so that a seed means the same on each.
//
// Sampling is a race. Each token draws an exponential time from the seed, and the largest
// weight / time wins, which picks tokens in proportion to their weights. A winner outside the
// top-p set is struck out with everything below it, and the race is judged again. No sort needed.
#pragma once

INLINE unsigned scramble(unsigned x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

// Uniform in (0, 1]. Short times win, and floats are densest near zero.
INLINE float race_draw(const Policy* policy, int token) {
  unsigned bits = scramble(scramble((unsigned)token + policy->noise) ^ policy->noise >> 32);
  return ((float)bits + 0.5f) * (1.0f / 4294967296.0f);
}

// Maps the bits of finite floats to unsigned integers in the same order.
INLINE unsigned order_key(unsigned bits) {
  return bits & 0x80000000u ? 0u - bits : bits | 0x80000000u;
}

// A token's count is how often it was generated, with this bit set if it is in the prompt.
#define IN_PROMPT (1 << 30)

INLINE void remember_token(const RememberArgs* a, int i) {
  const History* h = &a->history;
  if (h->sequences[i] < 0) return;
  h->tokens[(size_t)h->sequences[i] * h->stride + h->positions[i]] = a->ids[i];
}

// What a row of `adjust` needs of its sequence.
typedef struct {
  Penalties penalties;
  const int* history;
  int length;
  const float* biases;
  const unsigned* mask;
} Adjustment;

INLINE Adjustment adjustment_of(const AdjustArgs* a, size_t row) {
  const History* h = &a->history;
  int token = a->tokens ? a->tokens[row] : row, sequence = h->sequences[token];
  Adjustment own = {{1}, 0, 0, 0, a->masks ? a->masks + row * ((a->vocab + 31) / 32) : 0};
  if (sequence < 0) return own;
  Penalties p = own.penalties = a->penalties[sequence];
  own.history = h->tokens + (size_t)sequence * h->stride;
  if (p.repetition != 1 || p.presence || p.frequency) own.length = h->positions[token] + 1;
  if (p.biased) own.biases = a->biases + (size_t)sequence * a->vocab;
  return own;
}

INLINE float adjusted(const Adjustment* own, int token, float logit, int count) {
  const Penalties* p = &own->penalties;
  if (count) logit = logit > 0 ? logit / p->repetition : logit * p->repetition;
  if (count % IN_PROMPT) logit -= p->frequency * (count % IN_PROMPT) + p->presence;
  if (own->biases) logit += own->biases[token];
  // A masked logit stays finite, unless it was not, so that a fault is still reported as one.
  return own->mask && !(own->mask[token / 32] >> token % 32 & 1) ? logit * 0.0f - 1e38f : logit;
}
