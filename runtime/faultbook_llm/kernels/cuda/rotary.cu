// Rotary position embedding.
#include "pages.cuh"
// After pages.cuh, which defines INLINE.
#include "faults.h"

// A block is a token, and a thread a pair.
KERNEL(128) angles(const AnglesArgs a) {
  float* out = a.out + (size_t)blockIdx.x * 2 * a.pairs;
  bool late = a.inputs && a.inputs[max(a.sequences[blockIdx.x], 0)].length > a.short_context;
  for (int i = threadIdx.x; i < a.pairs; i += blockDim.x) {
    // Whole turns are dropped in double precision, so that late positions lose no accuracy.
    double turns = a.positions[blockIdx.x] * a.turns[late * a.pairs + i];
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
  int token = blockIdx.x, lane = threadIdx.x % 32, size = c.head_size, half = size / 2;
  int h = blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32;
  int position = c.positions[token], place = position % PAGE;
  if (h >= c.heads + (a.qkv.keys_at ? 2 * c.kv_heads : 0) || position < 0) return;
  bool query = h < c.heads, value = h >= c.heads + c.kv_heads;
  float* row = a.qkv.data + (size_t)token * a.qkv.stride;
  int kv_at = (h - c.heads) % c.kv_heads * size;
  float* values = row + a.qkv.values_at + kv_at;
  float* head = query ? row + h * a.qkv.query_stride : value ? values : row + a.qkv.keys_at + kv_at;
  if (h == 0 && lane == 0 && !(fabsf(head[0]) < INFINITY)) blame(&a.watch, token);
  const float* angles = a.angles + (size_t)token * 2 * a.pairs;
  unsigned short* share = head_share(c, pages_of(c, token)[position / PAGE], h - c.heads);

  const float* weight = query ? a.q_norm : value ? nullptr : a.k_norm;
  // A lane takes a pair that turns, or two of the dimensions after those.
  auto dims_of = [&](int i) {
    return i < a.pairs ? int2{i, a.pairs + i} : int2{a.pairs + i, half + i};
  };
  float norm = 1;
  if (weight || (value && a.v_norm)) {
    float squares = 0;
    for (int i = lane; i < half; i += 32) {
      int2 d = dims_of(i);
      squares += head[d.x] * head[d.x] + head[d.y] * head[d.y];
    }
    norm = inverse_rms(warp_sum(squares), size, a.epsilon);
  }
  float most = a.v_norm ? INFINITY : 65520;
  for (int i = lane; i < half; i += 32) {
    int2 d = dims_of(i);
    float low = head[d.x] * norm, high = head[d.y] * norm;
    if (weight) low *= weight[d.x], high *= weight[d.y];
    if (!value && i < a.pairs) {
      float cosine = angles[d.x], sine = angles[d.y], turned = low * cosine - high * sine;
      high = high * cosine + low * sine;
      low = turned;
    }
    if (query) {
      head[d.x] = low, head[d.y] = high;
    } else {
      // A value that is not finite would spoil the tokens before it, whose weight for it is zero.
      // So it is stored as zero, and its key, which only later tokens see, as NaN.
      if (!(fabsf(values[d.x]) < most && fabsf(values[d.y]) < most)) low = high = value ? 0 : NAN;
      share[index_in_share(place, d.x, value)] = narrow_f16(low);
      share[index_in_share(place, d.y, value)] = narrow_f16(high);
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
