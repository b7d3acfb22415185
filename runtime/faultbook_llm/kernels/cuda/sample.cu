// Picks the next token from a row of logits, as sampling.h describes.
#include "logits.cuh"

INLINE int choose(const Row& row) {
  const Policy& policy = row.policy;
  if (row.top.value != row.top.value) return -1;
  if (policy.temperature == 0) return row.top.index;
  unsigned floor = 0;
  if (policy.top_k > 0 && policy.top_k < row.vocab) {
    floor = row.floor_for(policy.top_k);
    floor = kth_largest<4>(policy.top_k, [&](Tally tally) { row.each_from(floor, tally); });
  }
  float allowed = policy.top_p < 1 ? policy.top_p * row.mass(floor) : 0;
  if (policy.min_p > 0) {
    floor = max(floor, key_of(row.top.value + policy.temperature * logf(policy.min_p)));
  }
  for (;;) {
    int winner = row.race(floor);
    if (policy.top_p >= 1 || row.logits[winner] == row.top.value) return winner;
    floor = key_of(row.logits[winner]) + 1;
    if (row.mass(floor) < allowed) return winner;
  }
}

KERNEL(1024) sample(const SampleArgs a) {
  take_turn();
  Row row(a.logits, a.vocab, a.meeting, a.policies[blockIdx.x]);
  if (!row.meet(a.meeting.arrivals, true)) return;
  int token = choose(row);
  if (threadIdx.x) return;
  a.tokens[blockIdx.x] = token;
  if (token < 0) blame(&a.watch, blockIdx.x);
}

KERNEL(1024) log_probabilities(const LogProbabilitiesArgs a) {
  take_turn();
  Row row(a.logits, a.vocab, a.meeting, {1.0f, 1.0f, 0, 0, 0});
  Ranked* out = a.out + blockIdx.x * a.out_stride;
  int token = a.tokens[blockIdx.x], top = a.tops[blockIdx.x];
  if (token < 0 || top < 0 || !row.meet(a.meeting.arrivals, false)) return;
  if (a.targets[blockIdx.x] >= 0) token = a.targets[blockIdx.x];
  float log_total = logf(row.mass(0));
  if (threadIdx.x == 0) out[0] = {token, row.logits[token] - row.top.value - log_total};
  unsigned floor = top > 1 ? row.floor_for(top) : 0;
  Best best = row.top;
  for (int rank = 1; rank <= top; rank++) {
    if (threadIdx.x == 0) out[rank] = {best.index, best.value - row.top.value - log_total};
    if (rank == top) break;
    Best last = best;
    best = {-INFINITY, a.vocab};
    row.each_from(floor, [&](int i, float logit) {
      if (logit < last.value || (logit == last.value && i > last.index)) {
        best = better(best, {logit, i});
      }
    });
    best = block_best(best);
  }
}

KERNEL(128) remember(const RememberArgs a) {
  take_turn();
  for (int i = threadIdx.x; i < a.count; i += blockDim.x) remember_token(&a, i);
}

// blockIdx.x is the row, and blockIdx.y the slice.
KERNEL(256) adjust(const AdjustArgs a) {
  take_turn();
  __shared__ int counts[ADJUST_SLICE];
  Adjustment own = adjustment_of(&a, blockIdx.x);
  int first = blockIdx.y * ADJUST_SLICE, size = min(ADJUST_SLICE, a.vocab - first);
  for (int i = threadIdx.x; i < size; i += blockDim.x) counts[i] = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < own.length; i += blockDim.x) {
    unsigned at = own.history[i] - first;
    if (at >= size) continue;
    i < own.penalties.prompt_length ? atomicOr(counts + at, IN_PROMPT) : atomicAdd(counts + at, 1);
  }
  __syncthreads();
  size_t at = (size_t)blockIdx.x * a.vocab + first;
#pragma unroll 4
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    a.out[at + i] = adjusted(&own, first + i, a.logits[at + i], counts[i]);
  }
}
