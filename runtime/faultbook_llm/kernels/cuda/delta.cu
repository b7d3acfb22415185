// A gated delta layer, whose heads have keys of KEY numbers and values of VALUE.
#include "common.cuh"
// After common.cuh, which defines INLINE.
#include "faults.h"
#include "recurrent.h"

// blockIdx.x is the token, and a thread takes one channel.
KERNEL(128) convolve(const ConvolveArgs a) {
  int token = blockIdx.x, c = blockIdx.y * blockDim.x + threadIdx.x;
  if (c >= a.channels || a.state.sequences[token] < 0) return;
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

// blockIdx.y is the head, and a thread keeps one column of its state in registers. The block of a
// sequence's first token goes on through all the others, whose own blocks return at once.
KERNEL(128) delta_rule(const DeltaRuleArgs a) {
  __shared__ float query[KEY], key[KEY];
  const RecurrentState* s = &a.state;
  int first = blockIdx.x, head = blockIdx.y, column = min((int)threadIdx.x, VALUE - 1);
  int keys = a.key_heads * KEY, values = a.value_heads * VALUE, own = head * VALUE + column;
  bool writes = threadIdx.x < VALUE;
  if (s->sequences[first] < 0) {
    if (writes) a.out[(size_t)first * values + own] = 0;
    return;
  }
  if (same_sequence(s, first, first - 1)) return;
  const float* from = state_before(s, first);
  float held[KEY];
#pragma unroll
  for (int k = 0; k < KEY; k++) held[k] = from ? from[(head * KEY + k) * VALUE + column] : 0;

#pragma unroll 1
  for (int token = first; same_sequence(s, first, token); token++) {
    const float* row = a.qkv + (size_t)token * (2 * keys + values);
    const float* gates = a.gates + (size_t)token * a.gates_stride;
    int at = head / (a.value_heads / a.key_heads) * KEY + threadIdx.x;
    float q = threadIdx.x < KEY ? row[at] : 0, k = threadIdx.x < KEY ? row[keys + at] : 0;
    if (threadIdx.x < KEY) query[threadIdx.x] = q, key[threadIdx.x] = k;
    float query_norm = inverse_rms(block_sum(q * q), 1, 1e-6f) * rsqrtf(KEY);
    float key_norm = inverse_rms(block_sum(k * k), 1, 1e-6f);
    float decay = decay_of(&a, head, gates[values + a.value_heads + head]);
    float recalled = 0, result = 0;
#pragma unroll
    for (int i = 0; i < KEY; i++) recalled = fmaf(held[i], ((volatile float*)key)[i], recalled);
    float change = row[2 * keys + own] - recalled * key_norm * decay;
    change *= logistic(gates[values + head]) * key_norm;
#pragma unroll
    for (int i = 0; i < KEY; i++) {
      held[i] = fmaf(change, ((volatile float*)key)[i], held[i] * decay);
      result = fmaf(held[i], ((volatile float*)query)[i], result);
    }
    result *= query_norm;
    result *= inverse_rms(block_sum(writes ? result * result : 0), VALUE, a.epsilon);
    if (!writes) continue;
    a.out[(size_t)token * values + own] =
        result * a.norm[column] * gates[own] * logistic(gates[own]);
    if (!leaves_state(s, token)) continue;
    float* to = state_after(s, token) + head * KEY * VALUE + column;
#pragma unroll
    for (int i = 0; i < KEY; i++) to[i * VALUE] = held[i];
  }
}
