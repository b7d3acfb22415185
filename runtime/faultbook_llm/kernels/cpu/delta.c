// A gated delta layer, whose heads have keys of KEY numbers and values of VALUE. Tokens pass
// through the state one at a time, so the result is the same however they are cut into steps.
// A head's state is [KEY, VALUE].
#include "simd.h"
// After simd.h, which defines INLINE.
#include "recurrent.h"

#define VECTORS ((VALUE + LANES - 1) / LANES)

static void advance(const DeltaRuleArgs* rule, size_t token, int head, const float* from,
                    float* to) {
  const Scan* a = &rule->scan;
  size_t shared = token * a->stride + head / (a->value_heads / a->key_heads) * KEY;
  const float *query = a->queries + shared, *key = a->keys + shared;
  const float* values = a->values + token * a->stride + head * VALUE;
  const float* gates = a->gates + token * a->gates_stride;
  float beta = logistic(rule->betas[token * a->gates_stride + head]);
  float decay = decay_of(a, head, time_step(a, token, head));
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
    Floats value = load_some(values + i * LANES, VALUE - i * LANES);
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
  float* out = a->out + (token * a->value_heads + head) * VALUE;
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
  const RecurrentState* s = &args->scan.state;
  int first = task % s->tokens, head = task / s->tokens;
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
