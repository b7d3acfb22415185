// How a router ranks its experts, and what it weighs the chosen ones by.
#pragma once

// fmaxf drops a NaN, so that the choice is always a real expert.
INLINE float rank_of(const RouteArgs* a, const float* logits, int e) {
  return fmaxf(a->corrections ? 1 / (1 + expf(-logits[e])) + a->corrections[e] : logits[e],
               -INFINITY);
}

// The sum of its two highest ranks.
INLINE float rank_of_group(const RouteArgs* a, const float* logits, int group) {
  int size = a->count / a->groups;
  float first = -INFINITY, second = -INFINITY;
  for (int e = group * size; e < (group + 1) * size; e++) {
    float rank = rank_of(a, logits, e);
    second = fmaxf(second, fminf(first, rank)), first = fmaxf(first, rank);
  }
  return fmaxf(first + second, -INFINITY);
}

// Before it is divided by the total. `top` is the highest logit.
INLINE float weight_of(const RouteArgs* a, float logit, float top) {
  return a->corrections ? 1 / (1 + expf(-logit)) : expf(logit - top);
}

// What an expert adds to that total. Multiplying by zero lets a NaN through to the output, where it
// is reported.
INLINE float share_of_total(const RouteArgs* a, const float* logits, int e, int taken, float top) {
  int counts = a->normalize ? taken : !a->corrections;
  float share = counts ? weight_of(a, logits[e], top) : 0 * logits[e];
  return a->corrections ? share + 0 * a->corrections[e] : share;
}

// Sigmoids may all be zero, and are divided by nothing unless they are normalized.
INLINE float final_weight(const RouteArgs* a, const float* logits, int e, float top, float total) {
  if (a->corrections) total += a->normalize ? 1e-20f : 1;
  return weight_of(a, logits[e], top) / total * (a->scales ? a->scales[e] : 1) * a->factor;
}
