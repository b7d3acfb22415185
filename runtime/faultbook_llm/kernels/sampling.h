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

INLINE float adjusted(float logit, const Adjustment* entry) {
  return (logit > 0 ? logit / entry->penalty : logit * entry->penalty) + entry->shift;
}

// The logit stays finite, unless it was not, so that a fault is still reported as one.
INLINE void mask_token(const MaskLogitsArgs* a, size_t row, int token) {
  float* logit = a->logits + row * a->vocab + token;
  unsigned allowed = a->bits[row * ((a->vocab + 31) / 32) + token / 32] >> token % 32 & 1;
  *logit = allowed ? *logit : *logit * 0.0f - 1e38f;
}
