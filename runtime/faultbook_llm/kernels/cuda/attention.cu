// Causal grouped-query attention over the paged cache.
//
// A block takes token blockIdx.x, the HEADS query heads of blockIdx.y (which share a K/V head)
// and part blockIdx.z of the keys. A team of TEAM lanes takes one key at a time, 16 bytes a lane,
// and keeps a running softmax. The teams merge through shared memory. If the keys were split,
// the block that finishes last merges the parts.
#include "pages.cuh"

constexpr int THREADS = 128;
constexpr int TEAMS = THREADS / TEAM;
constexpr int MIN_PART = 128;

INLINE void load_halves(const unsigned short* from, bool wanted, float* out) {
  unsigned words[4] = {};
  if (wanted) load_words<4>(from, words);
#pragma unroll
  for (int i = 0; i < 4; i++) widen_pair<F16>(words[i], out + 2 * i);
}

// One dimension of a softmax-weighted sum, not yet divided by its total.
struct Softmax {
  float top = -INFINITY, total = 0, sum = 0;

  __device__ void merge(float other_top, float other_total, float other_sum) {
    if (other_total == 0) return;
    float higher = fmaxf(top, other_top);
    float mine = __expf(top - higher), theirs = __expf(other_top - higher);
    top = higher;
    total = total * mine + other_total * theirs;
    sum = sum * mine + other_sum * theirs;
  }
};

KERNEL(THREADS) attention(const AttentionArgs a) {
  __shared__ float team_tops[TEAMS][HEADS], team_totals[TEAMS][HEADS];
  __shared__ float team_sums[HEADS][8][THREADS + 4];

  const PagedCache& c = a.cache;
  int token = blockIdx.x, first_head = blockIdx.y * HEADS, size = c.head_size;
  int end = c.positions[token] + 1, start = max(end - a.window, 0);
  int length = max(MIN_PART, ceil_div(end - start, a.splits)),
      parts = ceil_div(end - start, length);
  if (blockIdx.z >= parts) return;
  start += blockIdx.z * length;
  end = min(end, start + length);

  int team = threadIdx.x / TEAM, dim = threadIdx.x % TEAM * 8;
  int kv_head = first_head / (c.heads / c.kv_heads), width = padded_head(c);
  const float* q = a.qkv + ((size_t)token * (c.heads + 2 * c.kv_heads) + first_head) * size;
  float queries[HEADS][8], sums[HEADS][8] = {}, tops[HEADS], totals[HEADS] = {};
#pragma unroll
  for (int h = 0; h < HEADS; h++) {
    tops[h] = -INFINITY;
#pragma unroll
    for (int i = 0; i < 8; i++)
      queries[h][i] = dim + i < size ? q[h * size + dim + i] * a.scale : 0;
  }

  // The bound is the same for a whole warp, because every lane must join the shuffles.
  for (int position = start + team; position - team % (32 / TEAM) < end; position += TEAMS) {
    const unsigned short* at = cached_head(c, token, min(position, end - 1), kv_head) + dim;
    float key[8], value[8];
    load_halves(at, dim < width, key);
    load_halves(at + c.kv_heads * PAGE * width, dim < width, value);
#pragma unroll
    for (int h = 0; h < HEADS; h++) {
      float score = 0;
#pragma unroll
      for (int i = 0; i < 8; i++) score = fmaf(queries[h][i], key[i], score);
      score = warp_sum<TEAM>(score);
      if (position >= end) continue;
      float top = fmaxf(tops[h], score), kept = __expf(tops[h] - top), weight = __expf(score - top);
      tops[h] = top;
      totals[h] = totals[h] * kept + weight;
#pragma unroll
      for (int i = 0; i < 8; i++) sums[h][i] = fmaf(weight, value[i], sums[h][i] * kept);
    }
  }

#pragma unroll
  for (int h = 0; h < HEADS; h++) {
    if (dim == 0) team_tops[team][h] = tops[h], team_totals[team][h] = totals[h];
#pragma unroll
    for (int i = 0; i < 8; i++) team_sums[h][i][threadIdx.x] = sums[h][i];
  }
  __syncthreads();

  size_t first = (size_t)token * c.heads + first_head;
  auto stored = [&](int h, int part) {
    return a.partials + ((first + h) * a.max_parts + part) * (2 + width);
  };
  for (int i = threadIdx.x; i < HEADS * size; i += THREADS) {
    int h = i / size, d = i % size;
    Softmax s;
#pragma unroll 1
    for (int t = 0; t < TEAMS; t++)
      s.merge(team_tops[t][h], team_totals[t][h], team_sums[h][d % 8][t * TEAM + d / 8]);
    if (parts == 1) {
      a.out[first * size + i] = s.sum / s.total;
    } else {
      float* part = stored(h, blockIdx.z);
      if (d == 0) part[0] = s.top, part[1] = s.total;
      part[2 + d] = s.sum;
    }
  }
  if (parts == 1 || !arrives_last(a.arrivals + first, parts)) return;
  for (int i = threadIdx.x; i < HEADS * size; i += THREADS) {
    Softmax s;
    for (int p = 0; p < parts; p++) {
      const float* part = stored(i / size, p);
      s.merge(__ldcg(part), __ldcg(part + 1), __ldcg(part + 2 + i % size));
    }
    a.out[first * size + i] = s.sum / s.total;
  }
}
