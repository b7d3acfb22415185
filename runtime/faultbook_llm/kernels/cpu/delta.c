// A gated delta layer, whose heads have keys of KEY numbers and values of VALUE. Tokens pass
// through the state one at a time, so the result is the same however they are cut into steps.
// A head's state is [KEY, VALUE].
#include "simd.h"
// After simd.h, which defines INLINE.
#include "faults.h"
#include "recurrent.h"

#define VECTORS ((VALUE + LANES - 1) / LANES)

INLINE Floats silu(Floats x) { return x / (1.0f + exponential(-x)); }

// A task is a token.
KERNEL(convolve, ConvolveArgs) {
  int channels = args->channels, taps = args->taps;
  if (!isfinite(args->x[(size_t)task * args->x_stride])) blame(&args->watch, task);
  float* out = args->out + (size_t)task * channels;
  memset(out, 0, channels * sizeof(float));
  for (int tap = 0; tap < taps; tap++) {
    const float* row = earlier_row(args, task, taps - 1 - tap);
    for (int c = 0; row && c < channels; c++) out[c] += row[c] * args->weight[c * taps + tap];
    if (!tap || !leaves_state(&args->state, task)) continue;
    float* kept = state_after(&args->state, task) + (size_t)(tap - 1) * channels;
    row ? memcpy(kept, row, channels * sizeof(float)) : memset(kept, 0, channels * sizeof(float));
  }
  for (int c = 0; c < channels; c += LANES) {
    store_some(out + c, silu(load_some(out + c, channels - c)), channels - c);
  }
}

static void advance(const DeltaRuleArgs* a, int token, int head, const float* from, float* to) {
  int keys = a->key_heads * KEY, values = a->value_heads * VALUE;
  const float* row = a->qkv + (size_t)token * (2 * keys + values);
  const float *query = row + head / (a->value_heads / a->key_heads) * KEY, *key = query + keys;
  const float* gates = a->gates + (size_t)token * a->gates_stride;
  float beta = logistic(gates[values + head]);
  float decay = decay_of(a, head, gates[values + a->value_heads + head]);
  float key_norm = inverse_rms(key, KEY, 1e-6f / KEY) / sqrtf(KEY);
  float query_norm = inverse_rms(query, KEY, 1e-6f / KEY) / KEY;

  Floats change[VECTORS] = {0}, result[VECTORS] = {0};
  for (int k = 0; k < KEY; k++) {
    UNROLL for (int i = 0; i < VECTORS; i++) {
      Floats held = load_some(from + k * VALUE + i * LANES, VALUE - i * LANES);
      change[i] = mul_add(held, splat(key[k]), change[i]);
    }
  }
  UNROLL for (int i = 0; i < VECTORS; i++) {
    Floats value = load_some(row + 2 * keys + head * VALUE + i * LANES, VALUE - i * LANES);
    change[i] = (value - change[i] * (key_norm * decay)) * (beta * key_norm);
  }
  for (int k = 0; k < KEY; k++) {
    UNROLL for (int i = 0; i < VECTORS; i++) {
      int at = k * VALUE + i * LANES, n = VALUE - i * LANES;
      Floats held = mul_add(change[i], splat(key[k]), load_some(from + at, n) * decay);
      store_some(to + at, held, n);
      result[i] = mul_add(held, splat(query[k] * query_norm), result[i]);
    }
  }
  float* out = a->out + (size_t)token * values + head * VALUE;
  memcpy(out, result, VALUE * sizeof(float));
  float norm = inverse_rms(out, VALUE, a->epsilon);
  for (int i = 0; i < VALUE; i += LANES) {
    Floats gate = silu(load_some(gates + head * VALUE + i, VALUE - i));
    Floats y = load_some(out + i, VALUE - i) * norm * load_some(a->norm + i, VALUE - i);
    store_some(out + i, y * gate, VALUE - i);
  }
}

// A task is a head of a token. That of a sequence's first token goes on through all the others.
KERNEL(delta_rule, DeltaRuleArgs) {
  const RecurrentState* s = &args->state;
  int first = task / args->value_heads, head = task % args->value_heads;
  if (same_sequence(s, first, first - 1)) return;
  float own[KEY * VALUE];
  const float* from = state_before(s, first);
  from = from ? from + head * KEY * VALUE : memset(own, 0, sizeof own);
  for (int token = first; same_sequence(s, first, token); token++) {
    float* to = is_draft(s, token) ? own : state_after(s, token) + head * KEY * VALUE;
    advance(args, token, head, from, to);
    from = to;
  }
}
