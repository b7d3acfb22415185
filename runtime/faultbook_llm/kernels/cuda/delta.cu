// A gated delta layer, whose heads have keys of KEY numbers and values of VALUE.
#include "operand.cuh"
#include "recurrent.h"

// blockIdx.x is the token, and a thread takes one channel.
KERNEL(128) convolve(const ConvolveArgs a) {
  int token = blockIdx.x, c = blockIdx.y * blockDim.x + threadIdx.x;
  if (c >= a.channels) return;
  if (a.state.sequences[token] < 0) {
    a.out[(size_t)token * a.channels + c] = 0;
    return;
  }
  if (c == 0 && !(fabsf(a.x[(size_t)token * a.x_stride]) < INFINITY)) blame(&a.watch, token);
  float sum = 0;
  for (int tap = 0; tap < a.taps; tap++) {
    const float* row = earlier_row(&a, token, a.taps - 1 - tap);
    float x = row ? row[c] : 0;
    sum = fmaf(x, a.weight[c * a.taps + tap], sum);
    if (tap && leaves_state(&a.state, token)) {
      state_after(&a.state, token)[(size_t)(tap - 1) * a.channels + c] = x;
    }
  }
  a.out[(size_t)token * a.channels + c] = sum * logistic(sum);
}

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

  __device__ float dot(Share& other) {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < RUNS * RUN; i++) sums[i % 2] = fmaf((*this)[i], other[i], sums[i % 2]);
    return warp_sum<8>(sums[0] + sums[1]);
  }
};

// Takes the sequence whose first token in this step is `first` through all its tokens.
INLINE void advance(const DeltaRuleArgs& a, int first) {
  const RecurrentState* s = &a.state;
  int head = blockIdx.y, lane = threadIdx.x % 32, row = (blockIdx.z * blockDim.x + threadIdx.x) / 8;
  int keys = a.key_heads * KEY, values = a.value_heads * VALUE, stride = 2 * keys + values;
  int own = head * VALUE + min(row, VALUE - 1);
  const float* query = a.qkv + head / (a.value_heads / a.key_heads) * KEY;
  const float* before = state_before(s, first);
  Share held, coming[2];
  float coming_value;
  auto fetch = [&](size_t token) {
    coming[0].load(query + token * stride), coming[1].load(query + token * stride + keys);
    coming_value = a.qkv[token * stride + 2 * keys + own];
  };
  held.load(before ? before + own * KEY : nullptr);
  fetch(first);
#pragma unroll 1
  for (int base = first; same_sequence(s, first, base); base += 32) {
    // Each lane works out the gates of one of the next 32 tokens.
    bool there = same_sequence(s, first, base + lane);
    const float* gates = a.gates + (size_t)(there ? base + lane : base) * a.gates_stride + values;
    float betas = logistic(gates[head]), decays = decay_of(&a, head, gates[a.value_heads + head]);
    unsigned leaves = __ballot_sync(ALL_LANES, there && leaves_state(s, base + lane));
    int count = __popc(__ballot_sync(ALL_LANES, there));
#pragma unroll 2
    for (int i = 0; i < count; i++) {
      Share q = coming[0], k = coming[1];
      float value = coming_value;
      fetch(min(base + i + 1, s->tokens - 1));
      float beta = __shfl_sync(ALL_LANES, betas, i), decay = __shfl_sync(ALL_LANES, decays, i);
      float query_norm = inverse_rms(q.dot(q), 1, 1e-6f) * rsqrtf(KEY);
      float key_norm = inverse_rms(k.dot(k), 1, 1e-6f);
      float change = (value - held.dot(k) * key_norm * decay) * beta * key_norm;
#pragma unroll
      for (int j = 0; j < RUNS * RUN; j++) held[j] = fmaf(change, k[j], held[j] * decay);
      float result = held.dot(q) * query_norm;
      if (row >= VALUE) continue;
      if (lane % 8 == 0) a.out[(size_t)(base + i) * values + own] = result;
      if (leaves >> i & 1) held.store(state_after(s, first) + own * KEY);
    }
  }
}

// blockIdx.y is the head, and blockIdx.z eight rows of its state. Each of the first `singles`
// tokens has a blockIdx.x of its own. The other blocks take the remaining sequences in turn.
KERNEL(64) delta_rule(const DeltaRuleArgs a) {
  const RecurrentState* s = &a.state;
  bool single = blockIdx.x < a.singles;
  int end = single ? blockIdx.x + 1 : s->tokens, turn = single ? 0 : blockIdx.x - a.singles;
#pragma unroll 1
  for (int base = single ? blockIdx.x : a.singles; base < end; base += 32) {
    int token = base + threadIdx.x % 32;
    bool starts = token < end && s->sequences[token] >= 0 && !same_sequence(s, token, token - 1);
    for (unsigned left = __ballot_sync(ALL_LANES, starts); left; left &= left - 1) {
      if (turn-- > 0) continue;
      advance(a, base + __ffs(left) - 1);
      turn = gridDim.x - a.singles - 1;
    }
  }
}

// Normalizes and gates the rule's result in place. blockIdx.x is the token, and a warp a head.
KERNEL(128) gated_norm(const DeltaRuleArgs a) {
  size_t token = blockIdx.x;
  int head = blockIdx.y * 4 + threadIdx.x / 32, dim = threadIdx.x % 32 * 4;
  if (head >= a.value_heads) return;
  int col = head * VALUE + dim, count = min(4, VALUE - dim);
  float *out = a.out + token * a.value_heads * VALUE + col, y[4], squares = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    y[i] = i < count && a.state.sequences[token] >= 0 ? out[i] : 0;
    squares = fmaf(y[i], y[i], squares);
  }
  float norm = inverse_rms(warp_sum(squares), VALUE, a.epsilon);
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count) continue;
    float gate = a.gates[token * a.gates_stride + col + i];
    y[i] *= norm * a.norm[dim + i] * gate * logistic(gate);
  }
  store_floats(out, count, y);
  store_operand(a.next, token, col, count, y);
}
