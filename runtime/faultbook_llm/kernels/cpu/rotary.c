// Rotary position embedding. A task is a token.
#include "pages.h"
// After pages.h, which defines INLINE.
#include "faults.h"

KERNEL(angles, AnglesArgs) {
  float* out = args->out + (size_t)task * 2 * args->pairs;
  for (int i = 0; i < args->pairs; i++) {
    // Whole turns are dropped in double precision, so that late positions lose no accuracy.
    double turns = args->positions[task] * args->turns[i];
    float angle = (float)(6.283185307179586 * (turns - rint(turns)));
    out[i] = cosf(angle) * args->magnitude;
    out[args->pairs + i] = sinf(angle) * args->magnitude;
  }
}

static void rotate_head(float* head, int size, const float* angles, const float* weight,
                        float epsilon) {
  int pairs = size / 2;
  float norm = weight ? inverse_rms(head, size, epsilon) : 1.0f;
  for (int i = 0; i < pairs; i += LANES) {
    int n = pairs - i;
    Floats low = load_some(head + i, n), high = load_some(head + pairs + i, n);
    if (weight) {
      low = low * norm * load_some(weight + i, n);
      high = high * norm * load_some(weight + pairs + i, n);
    }
    Floats cosine = load_some(angles + i, n), sine = load_some(angles + pairs + i, n);
    store_some(head + i, low * cosine - high * sine, n);
    store_some(head + pairs + i, high * cosine + low * sine, n);
  }
}

// Normalizes and rotates the queries and keys in place, and files the keys and values.
KERNEL(rotate_and_store, RotateAndStoreArgs) {
  const PagedCache* c = &args->cache;
  int size = c->head_size, position = c->positions[task], at = position % PAGE;
  float* heads = args->qkv + (size_t)task * (c->heads + 2 * c->kv_heads) * size;
  if (!isfinite(heads[0])) blame(&args->watch, task);
  for (int h = 0; h < c->heads + c->kv_heads; h++) {
    rotate_head(heads + h * size, size, args->angles + (size_t)task * size,
                h < c->heads ? args->q_norm : args->k_norm, args->epsilon);
  }
  for (int h = 0; h < 2 * c->kv_heads; h++) {
    const float* head = heads + (c->heads + h) * size;
    uint16_t* page = head_page(c, task, position, h);
    for (int d = 0; d < padded_head(c); d += LANES) {
      Halves halves = narrow_f16(load_some(head + d, size - d));
      if (h < c->kv_heads) {
        UNROLL for (int i = 0; i < LANES; i++) page[(d + i) * PAGE + at] = halves[i];
      } else {
        memcpy(page + at * padded_head(c) + d, &halves, sizeof halves);
      }
    }
  }
}
