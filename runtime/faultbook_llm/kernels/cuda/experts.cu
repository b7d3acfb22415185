// Routing tokens to experts, and summing what the experts give back.
#include "common.cuh"

constexpr int MAX_EXPERTS = 1024;

// Picks a token's top_k experts, the lower index on a tie. A block of one warp is a token, and
// lane l looks after experts l, l + 32 and so on.
KERNEL(32) route(const RouteArgs a) {
  const float* logits = a.logits + (size_t)blockIdx.x * a.count;
  int* experts = a.experts + blockIdx.x * a.top_k;
  unsigned taken = 0;
  float top = 0;
  for (int k = 0; k < a.top_k; k++) {
    Best best = {-INFINITY, MAX_EXPERTS};
    for (int e = threadIdx.x; e < a.count; e += 32) {
      // fmaxf drops a NaN, so that the choice is always a real expert.
      if (!(taken >> e / 32 & 1)) best = better(best, {fmaxf(logits[e], -INFINITY), e});
    }
    best = warp_best(best);
    if (k == 0) top = best.value;
    if (best.index % 32 == threadIdx.x) taken |= 1u << best.index / 32;
    if (k % 32 == threadIdx.x) experts[k] = best.index;
  }
  float total = 0;
  for (int e = threadIdx.x; e < a.count; e += 32) {
    // Multiplying by zero lets a NaN logit through to the output, where it is reported.
    total += taken >> e / 32 & 1 || !a.normalize ? expf(logits[e] - top) : 0 * logits[e];
  }
  total = warp_sum(total);
  for (int k = threadIdx.x; k < a.top_k; k += 32) {
    a.weights[blockIdx.x * a.top_k + k] = expf(logits[experts[k]] - top) / total;
  }
}

// Sorts slots by expert, in a single block. Order within an expert changes no result.
KERNEL(128) group(const GroupArgs a) {
  __shared__ int next[MAX_EXPERTS];
  for (int e = threadIdx.x; e < a.count; e += blockDim.x) next[e] = 0;
  __syncthreads();
  for (int slot = threadIdx.x; slot < a.slots; slot += blockDim.x) {
    atomicAdd(&next[a.experts[slot]], 1);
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
  for (int slot = threadIdx.x; slot < a.slots; slot += blockDim.x) {
    a.order[atomicAdd(&next[a.experts[slot]], 1)] = slot;
  }
}

// Adds the weighted sum of a token's slots to its row. blockIdx.x is the token, a thread a column.
KERNEL(128) combine(const CombineArgs a) {
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  if (col >= a.cols) return;
  float sum = 0;
  for (int k = 0; k < a.top_k; k++) {
    size_t slot = blockIdx.x * a.top_k + k;
    sum = fmaf(a.y[slot * a.cols + col], a.weights[slot], sum);
  }
  a.out[(size_t)blockIdx.x * a.cols + col] += sum * a.multiplier;
}
