// Attention for prompts, on tensor cores, with a running softmax so that no scores are stored.
//
// A block takes query head blockIdx.y and 64 tokens, 16 to a warp. Keys and values come through
// shared memory KEYS at a time, the next ones being copied while these are used. Scores become
// weights in the registers where they were summed. WIDTH is the padded head size.
#include "pages.cuh"
#include "tensor_cores.cuh"

constexpr int THREADS = 128;
constexpr int TOKENS = 64;
constexpr int KEYS = WIDTH <= 128 ? 64 : 32;
// Rows are an odd number of 16-byte units apart, which puts eight of them on different banks.
constexpr int STRIDE = WIDTH + 8;

struct Staged {
  unsigned short queries[TOKENS][STRIDE];
  // Two stages, each of keys and then values.
  unsigned short cached[2][2][KEYS][STRIDE];
};

INLINE float quad_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 1));
  return fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

// The tokens [first, last) belong to one sequence, and lie in the tile that starts at `tile`.
INLINE void attend(const AttentionArgs& a, Staged& staged, int tile, int first, int last) {
  const PagedCache& c = a.cache;
  int lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * 16;
  int kv_head = blockIdx.y / (c.heads / c.kv_heads);
  int start = max(c.positions[first] + 1 - a.window, 0), end = c.positions[last - 1] + 1;

  auto start_copies = [&](int stage, int base) {
#pragma unroll 1
    for (int i = threadIdx.x; i < KEYS * WIDTH / 8 && base < end; i += THREADS) {
      int key = i / (WIDTH / 8), dim = i % (WIDTH / 8) * 8;
      // What lies past `end` is stale, and even a zero weight would let a NaN through.
      const unsigned short* from = cached_head(c, first, min(base + key, end - 1), kv_head) + dim;
      copy_async(&staged.cached[stage][0][key][dim], from);
      copy_async(&staged.cached[stage][1][key][dim], from + c.kv_heads * PAGE * WIDTH);
    }
    commit_copies();
  };

  // A lane has two rows of each fragment. One that is not of this sequence sees no key.
  int ends[2];
  float tops[2], totals[2] = {}, sums[WIDTH / 8][4] = {};
#pragma unroll
  for (int r = 0; r < 2; r++) {
    int token = tile + warp_row + lane / 4 + 8 * r;
    ends[r] = token >= first && token < last ? c.positions[token] + 1 : 0;
    tops[r] = -INFINITY;
  }

  __syncthreads();
  start_copies(0, start);
  for (int base = start, stage = 0; base < end; base += KEYS, stage ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    start_copies(stage ^ 1, base + KEYS);
    if (!__any_sync(ALL_LANES, max(ends[0], ends[1]) > base)) continue;

    float scores[KEYS / 8][4] = {};
#pragma unroll 2
    for (int d = 0; d < WIDTH; d += 16) {
      unsigned queries[4], keys[4];
      load_matrices(&staged.queries[warp_row + lane % 16][d + lane / 16 * 8], queries);
#pragma unroll
      for (int n = 0; n < KEYS / 8; n += 2) {
        int key = 8 * n + lane / 16 * 8 + lane % 8;
        load_matrices(&staged.cached[stage][0][key][d + lane / 8 % 2 * 8], keys);
        multiply_add<F16>(queries, keys, scores[n]);
        multiply_add<F16>(queries, keys + 2, scores[n + 1]);
      }
    }

#pragma unroll
    for (int r = 0; r < 2; r++) {
      float top = tops[r];
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) {
        float& score = scores[i / 2][2 * r + i % 2];
        int position = base + i / 2 * 8 + lane % 4 * 2 + i % 2;
        score = position < ends[r] && position >= ends[r] - a.window ? score * a.scale : -INFINITY;
        top = fmaxf(top, score);
      }
      top = quad_max(top);
      float shift = top == -INFINITY ? 0 : top, kept = __expf(tops[r] - shift);
      tops[r] = top;
      totals[r] *= kept;
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) {
        float& score = scores[i / 2][2 * r + i % 2];
        totals[r] += score = __expf(score - shift);
      }
#pragma unroll
      for (int i = 0; i < WIDTH / 4; i++) sums[i / 2][2 * r + i % 2] *= kept;
    }

#pragma unroll
    for (int n = 0; n < KEYS / 8; n += 2) {
      unsigned weights[4], values[4];
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const float* pair = scores[n + i / 2] + i % 2 * 2;
        weights[i] = narrow_pair<F16>(pair[0], pair[1]);
      }
#pragma unroll
      for (int d = 0; d < WIDTH / 8; d += 2) {
        const unsigned short* row = staged.cached[stage][1][8 * n + lane % 16];
        load_matrices_transposed(row + 8 * d + lane / 16 * 8, values);
        multiply_add<F16>(weights, values, sums[d]);
        multiply_add<F16>(weights, values + 2, sums[d + 1]);
      }
    }
  }

#pragma unroll
  for (int r = 0; r < 2; r++) {
    float scale = 1.0f / warp_sum<4>(totals[r]);
    size_t token = tile + warp_row + lane / 4 + 8 * r;
    float* out = a.out + (token * c.heads + blockIdx.y) * c.head_size;
#pragma unroll
    for (int d = 0; d < WIDTH / 8; d++) {
      int dim = 8 * d + lane % 4 * 2;
      if (ends[r] && dim < c.head_size) {
        out[dim] = sums[d][2 * r] * scale, out[dim + 1] = sums[d][2 * r + 1] * scale;
      }
    }
  }
}

KERNEL(THREADS) tensor_attention(const AttentionArgs a) {
  extern __shared__ uint4 memory[];
  Staged& staged = *(Staged*)memory;
  const PagedCache& c = a.cache;
  // Late tokens have the most keys, so they go first.
  int tile = a.first_token + (gridDim.x - 1 - blockIdx.x) * TOKENS;
  int stop = min(tile + TOKENS, a.tokens);

#pragma unroll 1
  for (int i = threadIdx.x; i < TOKENS * WIDTH / 2; i += THREADS) {
    int row = i / (WIDTH / 2), dim = i % (WIDTH / 2) * 2;
    size_t head = (size_t)(tile + row) * (c.heads + 2 * c.kv_heads) + blockIdx.y;
    const float* q = a.qkv + head * c.head_size + dim;
    bool real = tile + row < stop && dim < c.head_size;
    *(unsigned*)&staged.queries[row][dim] = real ? narrow_pair<F16>(q[0], q[1]) : 0;
  }
  for (int first = tile, last; first < stop; first = last) {
    for (last = first + 1; last < stop && c.sequences[last] == c.sequences[first];) last++;
    attend(a, staged, tile, first, last);
  }
}
