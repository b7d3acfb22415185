// Takes the states of heads with keys of KEY numbers and values of VALUE through a step's tokens.
#pragma once

#include "operand.cuh"
#include "recurrent.h"

// A head's state is [VALUE, KEY], and each of its rows changes by itself. Eight lanes keep one in
// their registers, in runs of RUN numbers, so no barrier is needed.
constexpr int RUN = KEY % 4 || VALUE % 4 ? 1 : 4, RUNS = (KEY + 8 * RUN - 1) / (8 * RUN);

struct Share {
  struct alignas(4 * RUN) Run {
    float at[RUN];
  } runs[RUNS];

  __device__ float& operator[](int i) { return runs[i / RUN].at[i % RUN]; }

  // From a null pointer it loads zeros.
  __device__ void load(const float* from) {
#pragma unroll
    for (int i = 0; i < RUNS; i++) {
      int run = 8 * i + threadIdx.x % 8;
      runs[i] = from && run * RUN < KEY ? ((const Run*)from)[run] : Run{};
    }
  }

  __device__ void store(float* to) const {
#pragma unroll
    for (int i = 0; i < RUNS; i++) {
      int run = 8 * i + threadIdx.x % 8;
      if (run * RUN < KEY) ((Run*)to)[run] = runs[i];
    }
  }

  __device__ void write(float decay, float value, Share& key) {
#pragma unroll
    for (int i = 0; i < RUNS * RUN; i++) (*this)[i] = fmaf(value, key[i], (*this)[i] * decay);
  }

  __device__ float dot(Share& other) {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < RUNS * RUN; i++) sums[i % 2] = fmaf((*this)[i], other[i], sums[i % 2]);
    return warp_sum<8>(sums[0] + sums[1]);
  }
};

// Takes the sequence whose first token in this step is `first` through all its tokens.
template <typename Gates, typename Rule>
INLINE void advance(const Scan& a, int first, Gates gates_of, Rule rule) {
  const RecurrentState* s = &a.state;
  int head = blockIdx.y, lane = threadIdx.x % 32, row = (blockIdx.z * blockDim.x + threadIdx.x) / 8;
  int own = head * VALUE + min(row, VALUE - 1), shared = head / (a.value_heads / a.key_heads) * KEY;
  const float* before = state_before(s, first);
  Share held, coming[2];
  float coming_value;
  auto fetch = [&](size_t token) {
    size_t at = token * a.stride;
    coming[0].load(a.queries + at + shared), coming[1].load(a.keys + at + shared);
    coming_value = a.values[at + own];
  };
  held.load(before ? before + own * KEY : nullptr);
  fetch(first);
#pragma unroll 1
  for (int base = first; same_sequence(s, first, base); base += 32) {
    // Each lane works out the gates of one of the next 32 tokens.
    bool there = same_sequence(s, first, base + lane);
    float2 gates = gates_of(there ? base + lane : base);
    unsigned leaves = __ballot_sync(ALL_LANES, there && leaves_state(s, base + lane));
    int count = __popc(__ballot_sync(ALL_LANES, there));
#pragma unroll 2
    for (int i = 0; i < count; i++) {
      Share q = coming[0], k = coming[1];
      float value = coming_value;
      fetch(min(base + i + 1, s->tokens - 1));
      float decay = __shfl_sync(ALL_LANES, gates.x, i), gain = __shfl_sync(ALL_LANES, gates.y, i);
      float result = rule(held, q, k, value, decay, gain);
      if (row >= VALUE) continue;
      if (lane % 8 == 0) a.out[(size_t)(base + i) * a.value_heads * VALUE + own] = result;
      if (leaves >> i & 1) held.store(state_after(s, first) + own * KEY);
    }
  }
}

// `gates_of(token)` gives the head's decay and its gain. `rule` writes a token to a row of the
// state, and gives that row's result.
//
// blockIdx.y is the head, and blockIdx.z eight rows of its state. Each of the first `decoding`
// tokens has a blockIdx.x of its own. The other blocks take the remaining sequences in turn.
template <typename Gates, typename Rule>
INLINE void scan(const Scan& a, Gates gates_of, Rule rule) {
  const RecurrentState* s = &a.state;
  bool single = blockIdx.x < a.decoding;
  int end = single ? blockIdx.x + 1 : s->tokens, turn = single ? 0 : blockIdx.x - a.decoding;
#pragma unroll 1
  for (int base = single ? blockIdx.x : a.decoding; base < end; base += 32) {
    int token = base + threadIdx.x % 32;
    bool starts = token < end && s->sequences[token] >= 0 && !same_sequence(s, token, token - 1);
    for (unsigned left = __ballot_sync(ALL_LANES, starts); left; left &= left - 1) {
      if (turn-- > 0) continue;
      advance(a, base + __ffs(left) - 1, gates_of, rule);
      turn = gridDim.x - a.decoding - 1;
    }
  }
}
