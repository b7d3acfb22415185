// Rotary position embedding.
#include "pages.cuh"

// A block is a token, and a thread a pair.
KERNEL(128) angles(const AnglesArgs a) {
  float* out = a.out + (size_t)blockIdx.x * 2 * a.pairs;
  bool late = a.inputs && a.inputs[max(a.sequences[blockIdx.x], 0)].length > a.short_context;
  for (int i = threadIdx.x; i < a.pairs; i += blockDim.x) {
    int position = a.positions[a.axes ? blockIdx.x * AXES + a.axes[i] : blockIdx.x];
    // Whole turns are dropped in double precision, so that late positions lose no accuracy.
    double turns = position * a.turns[late * a.pairs + i];
    float sine, cosine;
    sincospif(2.0f * (float)(turns - rint(turns)), &sine, &cosine);
    out[i] = cosine * a.magnitude;
    out[a.pairs + i] = sine * a.magnitude;
  }
}

#ifdef ROUNDS

// Normalizes and rotates the queries in place, and files the keys, likewise treated, and the
// values. blockIdx.x is the token; a warp takes one head of any of the three kinds.
// A lane takes up to ROUNDS pairs of the head's dimensions.
KERNEL(128) rotate_and_store(const RotateAndStoreArgs a) {
  const PagedCache& c = a.cache;
  int token = blockIdx.x, lane = threadIdx.x % 32, size = c.head_size, half = size / 2;
  int h = blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32;
  int position = c.positions[token], place = position % PAGE;
  bool query = h < c.heads, value = h >= c.heads + c.kv_heads;
  let_next_start();
  int page = query || position < 0 ? 0 : pages_of(c, token)[position / PAGE];
  wait_for_earlier();
  if (h >= c.heads + (a.qkv.keys_at ? 2 * c.kv_heads : 0) || position < 0) return;
  float* row = a.qkv.data + (size_t)token * a.qkv.stride;
  int kv_at = (h - c.heads - value * c.kv_heads) * size;
  float* values = row + a.qkv.values_at + kv_at;
  float* head = query ? row + h * a.qkv.query_stride : value ? values : row + a.qkv.keys_at + kv_at;
  const float* angles = a.angles + (size_t)token * 2 * a.pairs;
  const float* weight = query ? a.q_norm : value ? nullptr : a.k_norm;
  if (!is_page(&c, page)) return;
  unsigned short* share = head_share(c, page, h - c.heads);

  // All is read before anything is written, so that the reads overlap.
  int2 dims[ROUNDS];
  float2 own[ROUNDS] = {}, turn[ROUNDS], its_value[ROUNDS] = {};
  float squares = 0;
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    // A pair that turns, or two of the dimensions after those.
    int i = 32 * r + lane, first = i < a.apart ? i : a.apart + i;
    int2 d = dims[r] = i < a.pairs ? int2{first, first + a.apart} : int2{a.pairs + i, half + i};
    turn[r] = !value && i < a.pairs ? float2{angles[i], angles[a.pairs + i]} : float2{1, 0};
    if (i < half) own[r] = {head[d.x], head[d.y]};
    if (i < half && !query && !value) its_value[r] = {values[d.x], values[d.y]};
    squares += own[r].x * own[r].x + own[r].y * own[r].y;
  }
  if (h == 0 && lane == 0 && !(fabsf(own[0].x) < INFINITY)) blame(&a.watch, token);
  float norm = query ? 1 : value ? c.value_scale : c.key_scale;
  if (weight || (value && a.v_norm)) norm *= inverse_rms(warp_sum(squares), size, a.epsilon);
  if (query && a.growth) norm *= 1 + a.growth * log1pf(position / a.growth_span);
  float most = a.v_norm ? INFINITY : 65520 / c.value_scale;
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    if (32 * r + lane >= half) break;
    int2 d = dims[r];
    float2 x = {own[r].x * norm, own[r].y * norm};
    if (weight) x.x *= weight[d.x], x.y *= weight[d.y];
    float low = x.x * turn[r].x - x.y * turn[r].y, high = x.y * turn[r].x + x.x * turn[r].y;
    if (query) {
      head[d.x] = low, head[d.y] = high;
      continue;
    }
    // A value that is not finite would spoil the tokens before it, whose weight for it is zero, and
    // an infinite key could pass for one that is masked. So if either overflows, the value is
    // stored as zero and the key, which only later tokens see, as NaN.
    bool fits = fabsf(low) < 65520 && fabsf(high) < 65520;
    if (!(fits && fabsf(its_value[r].x) < most && fabsf(its_value[r].y) < most)) {
      low = high = value ? 0 : NAN;
    }
    share[index_in_share(place, d.x, value)] = narrow_f16(low);
    share[index_in_share(place, d.y, value)] = narrow_f16(high);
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

#endif
