// Mamba-2, whose heads have keys of KEY numbers and values of VALUE. A head's state is [KEY,
// VALUE].
//
// A tile of the state stays in registers while a run of tokens passes through it. Each number sees
// the same operations in the same order however the tokens are cut into runs and steps.
#define WIDEST_VECTORS
#include "simd.h"
// After simd.h, which defines INLINE.
#include "recurrent.h"

#define VECTORS ((VALUE + LANES - 1) / LANES)
// A tile takes half of the registers.
#define TILE_KEYS (KEY % 4 ? 1 : 4)
#define TILE_VECTORS (REGISTERS / 8)
#define RUN_TOKENS 32
// How many keys ahead of a tile its state is fetched.
#define AHEAD 16

typedef struct {
  int tokens;
  // Whether the state that it leaves goes past the caches.
  bool streams;
  // Those of its first token.
  const float *keys, *queries;
  size_t stride;
  float decays[RUN_TOKENS];
  // The values times their time steps, and the results so far.
  Floats written[RUN_TOKENS][VECTORS], results[RUN_TOKENS][VECTORS];
} Run;

// The weights will have pushed a slot out of the caches before it is read again, and this way its
// old contents need not be fetched.
INLINE void store_state(float* to, Floats v, int n, bool streams) {
#if LANES == 16
  if (streams) return _mm512_stream_ps(to, v);
#elif LANES == 8
  if (streams) return _mm256_stream_ps(to, v);
#endif
  store_some(to, v, n);
}

// Takes the tile that starts at key `k` and vector `v` through the run.
INLINE void advance_tile(Run* run, int k, int v, int vectors, const float* from, float* to) {
  Floats held[TILE_KEYS][TILE_VECTORS];
  UNROLL for (int j = 0; j < TILE_KEYS; j++) {
    UNROLL for (int i = 0; i < vectors; i++) {
      int col = (v + i) * LANES;
      if (from) __builtin_prefetch(from + (k + j + AHEAD) * VALUE + col);
      held[j][i] = from ? load_some(from + (k + j) * VALUE + col, VALUE - col) : splat(0);
    }
  }
  const float *key = run->keys + k, *query = run->queries + k;
  size_t stride = run->stride;
  ROLLED for (int t = 0, tokens = run->tokens; t < tokens; t++, key += stride, query += stride) {
    Floats decay = splat(run->decays[t]), results[TILE_VECTORS];
    UNROLL for (int i = 0; i < vectors; i++) results[i] = run->results[t][v + i];
    UNROLL for (int j = 0; j < TILE_KEYS; j++) {
      UNROLL for (int i = 0; i < vectors; i++) {
        held[j][i] = mul_add(held[j][i], decay, run->written[t][v + i] * key[j]);
        results[i] = mul_add(held[j][i], splat(query[j]), results[i]);
      }
    }
    UNROLL for (int i = 0; i < vectors; i++) run->results[t][v + i] = results[i];
  }
  UNROLL for (int j = 0; j < TILE_KEYS; j++) {
    UNROLL for (int i = 0; i < vectors; i++) {
      int col = (v + i) * LANES;
      store_state(to + (k + j) * VALUE + col, held[j][i], VALUE - col, run->streams);
    }
  }
}

static void advance(const MambaArgs* a, size_t first, int tokens, int head, const float* from,
                    float* to) {
  const Scan* s = &a->scan;
  size_t shared = first * s->stride + head / (s->value_heads / s->key_heads) * KEY;
  Run run;
  run.tokens = tokens, run.stride = s->stride;
  run.streams = VALUE % LANES == 0 && (size_t)to % VECTOR_BYTES == 0 &&
                leaves_state(&s->state, first + tokens - 1);
  run.keys = s->keys + shared, run.queries = s->queries + shared;
  for (int t = 0; t < tokens; t++) {
    float step = mamba_step(a, first + t, head);
    run.decays[t] = decay_of(s, head, step);
    const float* values = s->values + (first + t) * s->stride + head * VALUE;
    UNROLL for (int i = 0; i < VECTORS; i++) {
      Floats value = load_some(values + i * LANES, VALUE - i * LANES);
      run.written[t][i] = value * step, run.results[t][i] = value * a->skip[head];
    }
  }
  for (int k = 0; k < KEY; k += TILE_KEYS) {
    UNROLL for (int v = 0; v < VECTORS; v += TILE_VECTORS) {
      advance_tile(&run, k, v, min(TILE_VECTORS, VECTORS - v), from, to);
    }
  }
  for (int t = 0; t < tokens; t++) {
    float* out = s->out + ((first + t) * s->value_heads + head) * VALUE;
    memcpy(out, run.results[t], VALUE * sizeof(float));
  }
}

// A task is a head of a token. That of a sequence's first token goes on through all the others.
KERNEL(mamba, MambaArgs) {
  const RecurrentState* s = &args->scan.state;
  int first = task % s->tokens, head = task / s->tokens;
  if (same_sequence(s, first, first - 1)) return;
  _Alignas(64) float own[KEY * VALUE];
  const float* from = state_before(s, first);
  if (from) from += head * KEY * VALUE;
  for (int token = first, end; same_sequence(s, first, token); token = end) {
    for (end = token + 1; end < token + RUN_TOKENS && same_sequence(s, first, end); end++) {
      if (leaves_state(s, end - 1)) break;
    }
    float* to = leaves_state(s, end - 1) ? state_after(s, first) + head * KEY * VALUE : own;
    advance(args, token, end - token, head, from, to);
    from = to;
  }
#if USE_AVX2
  _mm_sfence();
#endif
}

// Gates the result and normalizes it, in place. A task is a token's heads that share their keys.
KERNEL(gated_norm, MambaArgs) {
  const Scan* s = &args->scan;
  int cols = s->value_heads / s->key_heads * VALUE, first = task % s->key_heads * cols;
  const float* gates = s->gates + (size_t)(task / s->key_heads) * s->gates_stride + first;
  float* out = s->out + (size_t)task * cols;
  for (int i = 0; i < cols; i += LANES) {
    int n = cols - i;
    store_some(out + i, load_some(out + i, n) * silu(load_some(gates + i, n)), n);
  }
  float norm = inverse_rms(out, cols, s->epsilon);
  for (int i = 0; i < cols; i += LANES) {
    int n = cols - i;
    store_some(out + i, load_some(out + i, n) * norm * load_some(s->norm + first + i, n), n);
  }
}
