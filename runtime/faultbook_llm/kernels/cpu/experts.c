// Routing tokens to experts, and summing what the experts give back.
#include "simd.h"

// Sorts slots by expert.
static void group(const RouteArgs* args) {
  int slots = args->tokens * args->top_k;
  int next[MAX_EXPERTS + 1] = {0};
  for (int slot = 0; slot < slots; slot++) next[args->experts[slot] + 1]++;
  for (int e = 0; e < args->count; e++) next[e + 1] += next[e];
  memcpy(args->offsets, next, (args->count + 1) * sizeof(int));
  for (int slot = 0; slot < slots; slot++) args->order[next[args->experts[slot]]++] = slot;
}

// Picks a token's top_k experts, the lower index on a tie. A task is a token, and the last
// to end groups them all.
KERNEL(route, RouteArgs) {
  const float* logits = args->logits + (size_t)task * args->count;
  int* experts = args->experts + task * args->top_k;
  float* weights = args->weights + task * args->top_k;
  char taken[MAX_EXPERTS];
  memset(taken, 0, args->count);
  for (int k = 0; k < args->top_k; k++) {
    int best = -1;
    for (int e = 0; e < args->count; e++) {
      if (!taken[e] && (best < 0 || logits[e] > logits[best])) best = e;
    }
    taken[best] = 1;
    experts[k] = best;
  }
  float top = logits[experts[0]];
  double total = 0;
  for (int e = 0; e < args->count; e++) {
    // Multiplying by zero lets a NaN logit through to the output, where it is reported.
    total += taken[e] || !args->normalize ? expf(logits[e] - top) : 0 * logits[e];
  }
  for (int k = 0; k < args->top_k; k++) {
    weights[k] = expf(logits[experts[k]] - top) / total;
    if (args->scales) weights[k] *= args->scales[experts[k]];
  }
  if (args->order &&
      __atomic_add_fetch(args->arrivals, 1, __ATOMIC_ACQ_REL) == (unsigned)args->tokens) {
    *args->arrivals = 0;
    group(args);
  }
}

// Adds the weighted sum of a token's slots to its row. A task is a token.
KERNEL(combine, CombineArgs) {
  int cols = args->cols;
  float* out = args->out + (size_t)task * cols;
  float share = args->shared ? 1 / (1 + expf(-args->shared_gate[task])) : 0;
  for (int i = 0; i < cols; i += LANES) {
    Floats sum = {0};
    if (args->shared) sum = load_some(args->shared + (size_t)task * cols + i, cols - i) * share;
    for (size_t slot = task * args->top_k; slot < (size_t)(task + 1) * args->top_k; slot++) {
      sum =
          mul_add(load_some(args->y + slot * cols + i, cols - i), splat(args->weights[slot]), sum);
    }
    sum *= args->multiplier;
    store_some(out + i, args->accumulate ? load_some(out + i, cols - i) + sum : sum, cols - i);
  }
}
