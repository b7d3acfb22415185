// Rotary position embedding.
#include "pages.h"

// A task is a token.
KERNEL(angles, AnglesArgs) {
  float* out = args->out + (size_t)task * 2 * args->pairs;
  int late = args->inputs && args->inputs[args->sequences[task]].length > args->short_context;
  for (int i = 0; i < args->pairs; i++) {
    int position = args->positions[args->axes ? task * AXES + args->axes[i] : task];
    // Whole turns are dropped in double precision, so that late positions lose no accuracy.
    double turns = position * args->turns[late * args->pairs + i];
    float angle = (float)(6.283185307179586 * (turns - rint(turns)));
    out[i] = cosf(angle) * args->magnitude;
    out[args->pairs + i] = sinf(angle) * args->magnitude;
  }
}

static void normalize(float* head, int size, const float* weight, float epsilon) {
  float norm = inverse_rms(head, size, epsilon);
  for (int i = 0; i < size; i += LANES) {
    Floats y = load_some(head + i, size - i) * norm;
    store_some(head + i, weight ? y * load_some(weight + i, size - i) : y, size - i);
  }
}

static void rotate(const RotateAndStoreArgs* a, int token, float* head, const float* weight) {
  int pairs = a->pairs, apart = a->apart;
  if (weight) normalize(head, a->cache.head_size, weight, a->epsilon);
  for (int first = 0; first < pairs; first += apart, head += 2 * apart) {
    for (int i = 0; i < apart; i += LANES) {
      int n = apart - i;
      const float* angles = a->angles + (size_t)token * 2 * pairs + first + i;
      Floats low = load_some(head + i, n), high = load_some(head + apart + i, n);
      Floats cosine = load_some(angles, n), sine = load_some(angles + pairs, n);
      store_some(head + i, low * cosine - high * sine, n);
      store_some(head + apart + i, high * cosine + low * sine, n);
    }
  }
}

// Normalizes and rotates the queries that share K/V head `h`, in place.
INLINE void rotate_queries(const RotateAndStoreArgs* a, int token, int h, float* row) {
  int group = a->cache.heads / a->cache.kv_heads, stride = a->qkv.query_stride;
  float* queries = row + h * group * stride;
  for (int i = 0; i < group; i++) rotate(a, token, queries + i * stride, a->q_norm);
  if (!a->growth) return;
  float factor = 1 + a->growth * log1pf(a->cache.positions[token] / a->growth_span);
  for (int i = 0; i < group * stride; i++) queries[i] *= factor;
}

// Does the same for the head's key, and files that and its value.
INLINE void store_head(const RotateAndStoreArgs* a, int token, int h, float* row) {
  const PagedCache* c = &a->cache;
  int size = c->head_size, width = padded_head(c), position = c->positions[token];
  if (!is_page(c, page_of(c, token, position))) return;
  // The keys may be the values too.
  float *key = row + a->qkv.keys_at + h * size, *value = row + a->qkv.values_at + h * size;
  float copy[MAX_HEAD];
  if (value == key) value = memcpy(copy, key, size * sizeof(float));
  if (a->v_norm) normalize(value, size, NULL, a->epsilon);
  rotate(a, token, key, a->k_norm);
  uint16_t* keys = head_page(c, token, position, h) + position % PAGE;
  uint16_t* values = head_page(c, token, position, c->kv_heads + h) + position % PAGE * width;
  for (int d = 0; d < width; d += LANES) {
    // A value that is not finite would spoil the tokens before it, whose weight for it is zero,
    // and an infinite key could pass for one that is masked. So if either overflows, the value
    // is stored as zero and the key, which only later tokens see, as NaN.
    Floats k = load_some(key + d, size - d) * c->key_scale;
    Floats v = load_some(value + d, size - d) * c->value_scale;
    Ints finite = (magnitude(k) < 65520.0f) & (magnitude(v) < 65520.0f);
    Halves halves = narrow_f16(pick(finite, v, splat(0)));
    memcpy(values + d, &halves, sizeof halves);
    halves = narrow_f16(pick(finite, k, splat(NAN)));
    UNROLL for (int i = 0; i < LANES; i++) keys[(d + i) * PAGE] = halves[i];
  }
}

// A task is one K/V head of PAGE tokens, whose keys share their cache lines.
KERNEL(rotate_and_store, RotateAndStoreArgs) {
  int h = task % args->cache.kv_heads, first = task / args->cache.kv_heads * PAGE;
  for (int token = first; token < min(first + PAGE, args->tokens); token++) {
    float* row = args->qkv.data + (size_t)token * args->qkv.stride;
    if (h == 0 && !isfinite(row[0])) blame(&args->watch, token);
    rotate_queries(args, token, h, row);
    if (args->qkv.keys_at) store_head(args, token, h, row);
  }
}
