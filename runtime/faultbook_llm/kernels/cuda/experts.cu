// Routing tokens to experts, and summing what the experts give back.
#include "operand.cuh"

// Picks a token's top_k experts, the lower index on a tie. Lane l of the token's warp
// looks after experts l, l + 32 and so on.
INLINE void choose(const RouteArgs& a, int token) {
  int lane = threadIdx.x % 32;
  const float* logits = a.logits + (size_t)token * a.count;
  int* experts = a.experts + token * a.top_k;
  unsigned taken = 0;
  float top = 0;
  for (int k = 0; k < a.top_k; k++) {
    Best best = {-INFINITY, MAX_EXPERTS};
    for (int e = lane; e < a.count; e += 32) {
      // fmaxf drops a NaN, so that the choice is always a real expert.
      if (!(taken >> e / 32 & 1)) best = better(best, {fmaxf(logits[e], -INFINITY), e});
    }
    best = warp_best(best);
    if (k == 0) top = best.value;
    if (best.index % 32 == lane) taken |= 1u << best.index / 32;
    if (k % 32 == lane) experts[k] = best.index;
  }
  float total = 0;
  for (int e = lane; e < a.count; e += 32) {
    // Multiplying by zero lets a NaN logit through to the output, where it is reported.
    total += taken >> e / 32 & 1 || !a.normalize ? expf(logits[e] - top) : 0 * logits[e];
  }
  total = warp_sum(total);
  for (int k = lane; k < a.top_k; k += 32) {
    float scale = a.scales ? a.scales[experts[k]] : 1;
    a.weights[token * a.top_k + k] = expf(logits[experts[k]] - top) / total * scale;
  }
}

// Sorts slots by expert, in a single block. Order within an expert changes no result.
INLINE void group(const RouteArgs& a) {
  int slots = a.tokens * a.top_k;
  __shared__ int next[MAX_EXPERTS];
  for (int e = threadIdx.x; e < a.count; e += blockDim.x) next[e] = 0;
  __syncthreads();
  for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
    atomicAdd(&next[__ldcg(a.experts + slot)], 1);
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    int offset = 0;
    for (int e = 0; e < a.count; e++) {
      int count = next[e];
      a.offsets[e] = next[e] = offset;
      offset += count;
    }
    a.offsets[a.count] = offset;
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
    a.order[atomicAdd(&next[__ldcg(a.experts + slot)], 1)] = slot;
  }
}

KERNEL(128) route(const RouteArgs a) {
  int token = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (token < a.tokens) choose(a, token);
  if (a.order && arrives_last(a.arrivals, gridDim.x)) group(a);
}

// Adds the weighted sum of a token's slots to its row. blockIdx.x is the token, and a thread takes
// four columns.
KERNEL(128) combine(const CombineArgs a) {
  size_t token = blockIdx.x;
  store_four(a.out, a.next, token, a.cols, 4 * (blockIdx.y * blockDim.x + threadIdx.x), [&](int i) {
    float sum = a.shared ? a.shared[token * a.cols + i] / (1 + expf(-a.shared_gate[token])) : 0;
    for (size_t slot = token * a.top_k; slot < (token + 1) * a.top_k; slot++) {
      sum = fmaf(a.y[slot * a.cols + i], a.weights[slot], sum);
    }
    return (a.accumulate ? a.out[token * a.cols + i] : 0) + sum * a.multiplier;
  });
}
