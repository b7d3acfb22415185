// Rotary position embedding.
#include "pages.cuh"
// After pages.cuh, which defines INLINE.
#include "faults.h"

// A block is a token, and a thread a pair.
KERNEL(128) angles(const AnglesArgs a) {
  float* out = a.out + (size_t)blockIdx.x * 2 * a.pairs;
  for (int i = threadIdx.x; i < a.pairs; i += blockDim.x) {
    // Whole turns are dropped in double precision, so that late positions lose no accuracy.
    double turns = a.positions[blockIdx.x] * a.turns[i];
    float sine, cosine;
    sincospif(2.0f * (float)(turns - rint(turns)), &sine, &cosine);
    out[i] = cosine * a.magnitude;
    out[a.pairs + i] = sine * a.magnitude;
  }
}

// Normalizes and rotates the queries in place, and files the keys, likewise treated, and the
// values. blockIdx.x is the token; a warp takes one head of any of the three kinds.
KERNEL(128) rotate_and_store(const RotateAndStoreArgs a) {
  const PagedCache& c = a.cache;
  int token = blockIdx.x, lane = threadIdx.x % 32, size = c.head_size, pairs = size / 2;
  int h = blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32, all = c.heads + 2 * c.kv_heads;
  int position = c.positions[token], place = position % PAGE;
  if (h >= all || position < 0) return;
  float* head = a.qkv + ((size_t)token * all + h) * size;
  if (h == 0 && lane == 0 && !(fabsf(head[0]) < INFINITY)) blame(&a.watch, token);
  const float* angles = a.angles + (size_t)token * size;
  bool query = h < c.heads, value = h >= c.heads + c.kv_heads;
  unsigned short* share = head_share(c, pages_of(c, token)[position / PAGE], h - c.heads);

  const float* weight = query ? a.q_norm : value ? nullptr : a.k_norm;
  float norm = 1;
  if (weight) {
    float squares = 0;
    for (int i = lane; i < pairs; i += 32) {
      squares += head[i] * head[i] + head[pairs + i] * head[pairs + i];
    }
    norm = inverse_rms(warp_sum(squares), size, a.epsilon);
  }
  for (int i = lane; i < pairs; i += 32) {
    float low = head[i], high = head[pairs + i];
    if (weight) low *= norm * weight[i], high *= norm * weight[pairs + i];
    if (!value) {
      float cosine = angles[i], sine = angles[pairs + i], turned = low * cosine - high * sine;
      high = high * cosine + low * sine;
      low = turned;
    }
    if (query) {
      head[i] = low, head[pairs + i] = high;
    } else {
      // A value that is not finite would spoil the tokens before it, whose weight for it is zero.
      // So it is stored as zero, and its key, which only later tokens see, as NaN.
      const float* values = value ? head : head + c.kv_heads * size;
      if (!(fabsf(values[i]) < 65520 && fabsf(values[pairs + i]) < 65520))
        low = high = value ? 0 : NAN;
      share[index_in_share(place, i, value)] = narrow_f16(low);
      share[index_in_share(place, pairs + i, value)] = narrow_f16(high);
    }
  }
  if (query) return;
  if (size + lane < padded_head(c)) share[index_in_share(place, size + lane, value)] = 0;
  if (place) return;
  // The places that this step's next tokens fill are theirs to write.
  for (int later = PAGE - 1; later > 0; later--) {
    if (token + later < gridDim.x && c.sequences[token + later] == c.sequences[token]) break;
    for (int i = lane; i < padded_head(c); i += 32) share[index_in_share(later, i, value)] = 0;
  }
}
