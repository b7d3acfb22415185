// Routing tokens to experts, and summing what the experts give back.
#include "operand.cuh"
#include "routing.h"

// A bit for each of this lane's experts whose group is not among the best. Lane g ranks group g.
INLINE unsigned closed_experts(const RouteArgs& a, const float* logits) {
  int lane = threadIdx.x % 32;
  float rank = lane < a.groups ? rank_of_group(&a, logits, lane) : -INFINITY;
  unsigned chosen = 0, closed = 0;
  for (int k = 0; k < a.top_groups; k++) {
    bool open = lane < a.groups && !(chosen >> lane & 1);
    chosen |= 1u << warp_best(open ? Best{rank, lane} : Best{-INFINITY, MAX_GROUPS}).index;
  }
  for (int e = lane; e < a.count; e += 32) {
    closed |= (~chosen >> e / (a.count / a.groups) & 1) << e / 32;
  }
  return closed;
}

// Picks a token's top_k experts, the lower index on a tie. Lane l of the token's warp
// looks after experts l, l + 32 and so on.
INLINE void choose(const RouteArgs& a, int token) {
  int lane = threadIdx.x % 32;
  const float* logits = a.logits + (size_t)token * a.count;
  int* experts = a.experts + token * a.top_k;
  unsigned taken = 0, closed = a.top_groups < a.groups ? closed_experts(a, logits) : 0;
  float top = 0;
  for (int k = 0; k < a.top_k; k++) {
    Best best = {-INFINITY, MAX_EXPERTS};
    for (int e = lane; e < a.count; e += 32) {
      if (!((taken | closed) >> e / 32 & 1)) best = better(best, {rank_of(&a, logits, e), e});
    }
    best = warp_best(best);
    if (k == 0) top = best.value;
    if (best.index % 32 == lane) taken |= 1u << best.index / 32;
    if (k % 32 == lane) experts[k] = best.index;
  }
  float total = 0;
  for (int e = lane; e < a.count; e += 32) {
    total += share_of_total(&a, logits, e, taken >> e / 32 & 1, top);
  }
  total = warp_sum(total);
  for (int k = lane; k < a.top_k; k += 32) {
    a.weights[token * a.top_k + k] = final_weight(&a, logits, experts[k], top, total);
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
  take_turn();
  int token = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (token < a.tokens) choose(a, token);
  if (a.order && arrives_last(a.arrivals, gridDim.x)) group(a);
}

// Adds the weighted sum of a token's slots to its row. blockIdx.x is the token, and a thread takes
// four columns.
KERNEL(128) combine(const CombineArgs a) {
  take_turn();
  size_t token = blockIdx.x;
  store_four(a.out, a.next, token, a.cols, 4 * (blockIdx.y * blockDim.x + threadIdx.x), [&](int i) {
    float sum = a.shared ? a.shared[token * a.cols + i] : 0;
    if (a.shared_gate) sum /= 1 + expf(-a.shared_gate[token]);
    for (size_t slot = token * a.top_k; slot < (token + 1) * a.top_k; slot++) {
      sum = fmaf(a.y[slot * a.cols + i], a.weights[slot], sum);
    }
    return (a.accumulate ? a.out[token * a.cols + i] : 0) + sum * a.multiplier;
  });
}
