// A row of logits, which several blocks share. blockIdx.x is the row.
//
// Each warp sums up one chunk of it. The block that finishes last goes on alone, and reads again
// only the chunks that reach above some floor, which for a model's logits are few. Every branch
// from there on is the same for the whole block.
#pragma once

#include "common.cuh"
#include "sampling.h"

INLINE unsigned key_of(float logit) { return order_key(__float_as_uint(logit)); }

// Counts values by one byte of their keys, among those whose `known` bits match.
struct Tally {
  int* counts;
  unsigned prefix, known;
  int shift;

  __device__ void operator()(int, float value) const {
    unsigned key = key_of(value);
    if ((key & known) == prefix) atomicAdd(&counts[255 - (key >> shift & 255)], 1);
  }
};

// The key of the kth largest of the values that `each` shows a Tally, found a byte at a time. With
// fewer than four BYTES it is a lower bound.
template <int BYTES, typename Each>
INLINE unsigned kth_largest(int k, Each each) {
  __shared__ __align__(16) int counts[256];
  unsigned prefix = 0, known = 0, lane = threadIdx.x % 32;
#pragma unroll 1
  for (int shift = 24; shift >= 32 - 8 * BYTES; shift -= 8) {
    __syncthreads();
    if (threadIdx.x < 256) counts[threadIdx.x] = 0;
    __syncthreads();
    each(Tally{counts, prefix, known, shift});
    __syncthreads();
    // Each warp finds the digit by itself. A lane takes eight, and learns how many values are
    // above.
    int own[8], total = 0, digit = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) total += own[i] = counts[8 * lane + i];
    int through = total;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      int before = __shfl_up_sync(ALL_LANES, through, step);
      if (lane >= step) through += before;
    }
    int left = k - (through - total);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      if (digit == i && left > own[i]) left -= own[i], digit++;
    }
    int holder = __popc(__ballot_sync(ALL_LANES, through < k));
    k = uniform(left, holder);
    prefix |= 255 - 8 * holder - uniform(digit, holder) << shift;
    known |= 255u << shift;
  }
  return prefix;
}

struct Row {
  const float* logits;
  int vocab, count;
  Chunk* chunks;
  Policy policy;
  Best top;

  __device__ Row(const float* all, int vocab, const Meeting& meeting, Policy policy)
      : logits(all + (size_t)blockIdx.x * vocab),
        vocab(vocab),
        count(ceil_div(vocab, CHUNK_TOKENS)),
        chunks(meeting.chunks + (size_t)blockIdx.x * count),
        policy(policy) {}

  // Calls `visit(token, logit)` for the lane's four tokens of a chunk.
  template <typename Visit>
  __device__ void each_in(int chunk, Visit visit) const {
    int first = chunk * CHUNK_TOKENS + threadIdx.x % 32 * 4;
    if (first >= vocab) return;
    if (vocab % 4 == 0) {
      float4 v = *(const float4*)(logits + first);
      visit(first, v.x), visit(first + 1, v.y), visit(first + 2, v.z), visit(first + 3, v.w);
      return;
    }
#pragma unroll 1
    for (int i = first; i < min(first + 4, vocab); i++) visit(i, logits[i]);
  }

  // The same for all the tokens whose key is `floor` or more. Likely tokens tend to have low ids,
  // so the warps take the chunks in turn.
  template <typename Visit>
  __device__ void each_from(unsigned floor, Visit visit) const {
    int warps = blockDim.x / 32;
#pragma unroll 1
    for (int first = threadIdx.x / 32; first < count; first += 32 * warps) {
      int own = first + threadIdx.x % 32 * warps;
      bool reaches = own < count && key_of(chunks[own].top) >= floor;
      // All the reads start at once, so that the loop below finds them in the cache.
      for (int i = 0; reaches && i < CHUNK_TOKENS; i += 32) {
        prefetch_near(logits + min(own * CHUNK_TOKENS + i, vocab - 1));
      }
#pragma unroll 1
      for (unsigned left = __ballot_sync(ALL_LANES, reaches); left; left &= left - 1) {
        each_in(first + (__ffs(left) - 1) * warps, [&](int token, float logit) {
          if (key_of(logit) >= floor) visit(token, logit);
        });
      }
    }
  }

  template <typename Visit>
  __device__ void each_chunk(Visit visit) const {
    for (int i = threadIdx.x; i < count; i += blockDim.x) visit(chunks[i]);
  }

  __device__ float weight(float logit) const {
    return expf((logit - top.value) / policy.temperature);
  }

  __device__ void run(Best& leader, int token, float logit) const {
    float w = weight(logit), draw = race_draw(&policy, token);
    // A time is never shorter than its draw, so few tokens need the logarithm.
    if (w > draw * leader.value) leader = better(leader, {w / -log1pf(-draw), token});
  }

  // Returns whether this block goes on. `top.value` is then NaN if any logit is not finite.
  __device__ bool meet(unsigned* arrivals, bool races) {
    int chunk = blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32;
    float taint = 0, mass = 0;
    top = {-INFINITY, vocab};
    each_in(chunk, [&](int token, float logit) {
      top = better(top, {logit, token}), taint = fmaf(logit, 0.0f, taint);
    });
    top = warp_best(top), taint = warp_sum(taint);
    Best leader = {0, top.index};
    if (policy.temperature) {
      each_in(chunk, [&](int token, float logit) {
        mass += weight(logit);
        if (races) run(leader, token, logit);
      });
      mass = warp_sum(mass), leader = warp_best(leader);
    }
    if (threadIdx.x % 32 == 0 && chunk < count) {
      chunks[chunk] = {top.value + taint, top.index, mass, leader.value, leader.index};
    }
    if (!arrives_last(arrivals + blockIdx.x, gridDim.y)) return false;
    top = {-INFINITY, vocab};
    each_chunk([&](const Chunk& c) {
      top = better(top, {c.top == c.top ? c.top : INFINITY, c.favourite});
    });
    top = block_best(top);
    if (top.value == INFINITY) top.value = NAN;
    return true;
  }

  // A key that at least k tokens reach, and few others.
  __device__ unsigned floor_for(int k) const {
    if (k > count) return 0;
    return kth_largest<2>(
        k, [&](Tally tally) { each_chunk([&](const Chunk& c) { tally(0, c.top); }); });
  }

  __device__ float mass(unsigned floor) const {
    float total = 0;
    if (floor) {
      each_from(floor, [&](int, float logit) { total += weight(logit); });
    } else {
      each_chunk([&](const Chunk& c) { total += c.mass * weight(c.top); });
    }
    return block_sum(total);
  }

  __device__ int race(unsigned floor) const {
    Best leader = {0, top.index};
    if (floor) {
      each_from(floor, [&](int token, float logit) { run(leader, token, logit); });
    } else {
      each_chunk(
          [&](const Chunk& c) { leader = better(leader, {c.score * weight(c.top), c.winner}); });
    }
    return block_best(leader).index;
  }
};
