// Routing tokens to experts, and summing what the experts give back.
#include "simd.h"
// After simd.h, which defines INLINE.
#include "routing.h"

// Sorts slots by expert.
static void group(const RouteArgs* args) {
  int slots = args->tokens * args->top_k;
  int next[MAX_EXPERTS + 1] = {0};
  for (int slot = 0; slot < slots; slot++) next[args->experts[slot] + 1]++;
  for (int e = 0; e < args->count; e++) next[e + 1] += next[e];
  memcpy(args->offsets, next, (args->count + 1) * sizeof(int));
  for (int slot = 0; slot < slots; slot++) args->order[next[args->experts[slot]]++] = slot;
}

enum { OPEN, TAKEN, CLOSED };

// Takes the open one of the highest rank, the lower index on a tie.
static int take_best(const float* ranks, char* marks, int count) {
  int best = -1;
  for (int i = 0; i < count; i++) {
    if (marks[i] == OPEN && (best < 0 || ranks[i] > ranks[best])) best = i;
  }
  marks[best] = TAKEN;
  return best;
}

// Picks a token's top_k experts. A task is a token, and the last to end groups them all.
KERNEL(route, RouteArgs) {
  int count = args->count, groups = args->groups;
  const float* logits = args->logits + (size_t)task * count;
  int* experts = args->experts + task * args->top_k;
  float ranks[MAX_EXPERTS];
  char marks[MAX_EXPERTS] = {OPEN};
  if (args->top_groups < groups) {
    char chosen[MAX_GROUPS] = {OPEN};
    for (int g = 0; g < groups; g++) ranks[g] = rank_of_group(args, logits, g);
    for (int k = 0; k < args->top_groups; k++) take_best(ranks, chosen, groups);
    for (int e = 0; e < count; e++) marks[e] = chosen[e / (count / groups)] ? OPEN : CLOSED;
  }
  for (int e = 0; e < count; e++) ranks[e] = rank_of(args, logits, e);
  for (int k = 0; k < args->top_k; k++) experts[k] = take_best(ranks, marks, count);
  float top = logits[experts[0]];
  double total = 0;
  for (int e = 0; e < count; e++) total += share_of_total(args, logits, e, marks[e] == TAKEN, top);
  for (int k = 0; k < args->top_k; k++) {
    args->weights[task * args->top_k + k] = final_weight(args, logits, experts[k], top, total);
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
  float share = args->shared_gate ? 1 / (1 + expf(-args->shared_gate[task])) : 1;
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
