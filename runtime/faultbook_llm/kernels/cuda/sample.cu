// Picks the next token from a row of logits, as sampling.h describes. A block is a row, and its
// threads take the tokens in turn. Every branch below is the same for the whole block.
#include "common.cuh"
// After common.cuh, which defines INLINE.
#include "faults.h"
#include "sampling.h"

INLINE unsigned key_of(float logit) { return order_key(__float_as_uint(logit)); }

INLINE Best block_best(Best best) {
  __shared__ Best bests[32];
  best = warp_best(best);
  __syncthreads();
  if (threadIdx.x % 32 == 0) bests[threadIdx.x / 32] = best;
  __syncthreads();
  for (int warp = 0; warp < blockDim.x / 32; warp++) best = better(best, bests[warp]);
  return best;
}

// The key of the kth largest logit, found a byte at a time.
INLINE unsigned kth_largest(const float* logits, int vocab, int k) {
  __shared__ int counts[256];
  unsigned prefix = 0, known = 0;
#pragma unroll 1
  for (int shift = 24; shift >= 0; shift -= 8) {
    __syncthreads();
    for (int i = threadIdx.x; i < 256; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < vocab; i += blockDim.x) {
      unsigned key = key_of(logits[i]);
      if ((key & known) == prefix) atomicAdd(&counts[key >> shift & 255], 1);
    }
    __syncthreads();
    int digit = 255;
    for (; counts[digit] < k; digit--) k -= counts[digit];
    prefix |= (unsigned)digit << shift;
    known |= 255u << shift;
  }
  return prefix;
}

struct Row {
  const float* logits;
  int vocab;
  Policy policy;
  Best top;

  // Zero for a token whose key is below `floor`.
  __device__ float weight(int token, unsigned floor) const {
    float logit = logits[token];
    return key_of(logit) >= floor ? expf((logit - top.value) / policy.temperature) : 0.0f;
  }

  __device__ float mass(unsigned floor) const {
    float total = 0;
    for (int i = threadIdx.x; i < vocab; i += blockDim.x) total += weight(i, floor);
    return block_sum(total);
  }

  __device__ int race(unsigned floor) const {
    Best best = {0, top.index};
    for (int i = threadIdx.x; i < vocab; i += blockDim.x) {
      float w = weight(i, floor), draw = race_draw(&policy, i);
      // A time is never shorter than its draw, so few tokens need the logarithm.
      if (w <= draw * best.value) continue;
      float score = w / -log1pf(-draw);
      if (score > best.value) best = {score, i};
    }
    return block_best(best).index;
  }
};

INLINE int choose(const float* logits, int vocab, Policy policy) {
  Best top = {-INFINITY, vocab};
  float taint = 0;
  for (int i = threadIdx.x; i < vocab; i += blockDim.x) {
    top = better(top, {logits[i], i});
    taint = fmaf(logits[i], 0.0f, taint);
  }
  if (block_sum(taint) != 0) return -1;
  Row row = {logits, vocab, policy, block_best(top)};
  if (policy.temperature == 0) return row.top.index;
  bool limited = policy.top_k > 0 && policy.top_k < vocab;
  unsigned floor = limited ? kth_largest(logits, vocab, policy.top_k) : 0;
  float allowed = policy.top_p < 1 ? policy.top_p * row.mass(floor) : 0;
  if (policy.min_p > 0) {
    floor = max(floor, key_of(row.top.value + policy.temperature * logf(policy.min_p)));
  }
  for (;;) {
    int winner = row.race(floor);
    if (policy.top_p >= 1 || logits[winner] == row.top.value) return winner;
    floor = key_of(logits[winner]) + 1;
    if (row.mass(floor) < allowed) return winner;
  }
}

KERNEL(1024) sample(const SampleArgs a) {
  int token = choose(a.logits + (size_t)blockIdx.x * a.vocab, a.vocab, a.policies[blockIdx.x]);
  if (threadIdx.x) return;
  a.tokens[blockIdx.x] = token;
  if (token < 0) blame(&a.watch, blockIdx.x);
}

KERNEL(1024) adjust(const AdjustArgs a) {
  const float* logits = a.logits + (size_t)blockIdx.x * a.vocab;
  float* out = a.out + (size_t)blockIdx.x * a.vocab;
  for (int i = threadIdx.x; i < a.vocab; i += blockDim.x) out[i] = logits[i];
  __syncthreads();
  for (int i = a.starts[blockIdx.x] + threadIdx.x; i < a.starts[blockIdx.x + 1]; i += blockDim.x) {
    out[a.entries[i].token] = adjusted(logits[a.entries[i].token], &a.entries[i]);
  }
}

KERNEL(1024) mask_logits(const MaskLogitsArgs a) {
  for (int i = threadIdx.x; i < a.vocab; i += blockDim.x) mask_token(&a, blockIdx.x, i);
}

// The likeliest token that ranks below `last`.
INLINE Best next_best(const float* logits, int vocab, Best last) {
  Best best = {-INFINITY, vocab};
  for (int i = threadIdx.x; i < vocab; i += blockDim.x) {
    if (logits[i] < last.value || (logits[i] == last.value && i > last.index)) {
      best = better(best, {logits[i], i});
    }
  }
  return block_best(best);
}

KERNEL(1024) log_probabilities(const LogProbabilitiesArgs a) {
  const float* logits = a.logits + (size_t)blockIdx.x * a.vocab;
  Ranked* out = a.out + blockIdx.x * a.out_stride;
  int token = a.tokens[blockIdx.x], top = a.tops[blockIdx.x];
  if (token < 0 || top < 0) return;
  if (a.targets[blockIdx.x] >= 0) token = a.targets[blockIdx.x];
  Best best = next_best(logits, a.vocab, {INFINITY, 0});
  Row row = {logits, a.vocab, {1.0f}, best};
  float log_total = logf(row.mass(0));
  if (threadIdx.x == 0) out[0] = {token, logits[token] - row.top.value - log_total};
  for (int rank = 1; rank <= top; rank++) {
    if (rank > 1) best = next_best(logits, a.vocab, best);
    if (threadIdx.x == 0) out[rank] = {best.index, best.value - row.top.value - log_total};
  }
}
