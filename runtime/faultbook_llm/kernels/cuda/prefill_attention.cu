// Attention for prompts, on tensor cores, with a running softmax so that no scores are stored.
//
// A block takes query head blockIdx.y and TOKENS tokens, which its warps share out. Keys and values
// come through shared memory PAGES at a time, the next ones being copied while these are used.
#include "softmax.cuh"

constexpr int WARPS = THREADS / 32, OWN = TOKENS / WARPS, TILES = WIDTH / 16;
constexpr int PAGES = WIDTH <= 128 ? 4 : WIDTH <= 256 ? 2 : 1;

// Two stages. A page is its tiles of keys and then those of values, each a unit for each lane.
using Ring = uint4[2][PAGES][2 * TILES][32];
static_assert(WARPS % PAGES == 0);

// The tokens [first, last) belong to one sequence, and lie in the tile that starts at `tile`.
INLINE void attend(const AttentionArgs& a, int tile, int first, int last) {
  extern __shared__ uint4 memory[];
  Ring& ring = *(Ring*)memory;
  const PagedCache& c = a.cache;
  int lane = threadIdx.x % 32, warp = warp_index();
  // Rows of the tile that are not of this sequence repeat one that is, and are not written.
  auto token_of = [&](int i) { return min(max(tile + warp * OWN + i, first), last - 1); };
  int start = max(c.positions[first] + 1 - a.window, 0), end = a.horizons[last - 1] + 1;
  // The keys that all of the warp's tokens see, and the end of those that any of them sees.
  int own_end = a.horizons[token_of(OWN - 1)] + 1, common_end = a.horizons[token_of(0)] + 1;
  int common_start = c.positions[token_of(OWN - 1)] + 1 - a.window;
  int ends[OWN / 4], lengths[OWN / 4];
#pragma unroll
  for (int i = 0; i < OWN / 4; i++) {
    int token = token_of(i / 2 * 8 + lane % 4 * 2 + i % 2);
    ends[i] = a.horizons[token] + 1, lengths[i] = a.horizons[token] - c.positions[token] + a.window;
  }

  // A warp always copies the same page of a stage. Pages past the end repeat the last.
  const int* table = pages_of(c, first);
  const uint4* keys = (const uint4*)head_share(c, 0, blockIdx.y / (c.heads / c.kv_heads)) + lane;
  auto page_at = [&](int base) {
    return base < end ? table[min(base / PAGE + warp % PAGES, (end - 1) / PAGE)] : 0;
  };
  auto start_copies = [&](int stage, int page) {
    page = checked(c, page);
#pragma unroll
    for (int round = 0; round < (2 * PAGES + WARPS - 1) / WARPS; round++) {
      int values = (round * WARPS + warp) / PAGES;
      if (values > 1) continue;
      const uint4* from = keys + page * (c.page_stride / 8) + values * c.kv_heads * 32 * TILES;
#pragma unroll
      for (int i = 0; i < TILES; i++) {
        copy_async(shared_address(&ring[stage][warp % PAGES][values * TILES + i][lane]),
                   from + 32 * i);
      }
    }
    commit_copies();
  };

  constexpr int KEYS = PAGES * PAGE;
  int base = start / PAGE * PAGE, coming = page_at(base + KEYS);
  if (base < end) start_copies(0, page_at(base));
  Softmax<OWN / 8> softmax(a, [&](int i) { return query_of(a, token_of(i), blockIdx.y); });
#pragma unroll 1
  for (int stage = 0; base < end; base += KEYS, stage ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (base + KEYS < end) start_copies(stage ^ 1, coming);
    coming = page_at(base + 2 * KEYS);
    if (base >= own_end) continue;
    softmax.add<PAGES>(
        [&](int page, int i) {
          return load_shared_unit(shared_address(&ring[stage][page][i][lane]));
        },
        base < common_start || base + KEYS > common_end,
        [&](int n, int column, int key) {
          return (unsigned)(ends[2 * n + column] - 1 - base - key) < lengths[2 * n + column];
        });
  }

  // The results pass through what was the ring, so that one compact loop writes whole rows.
  __syncthreads();
  Part* parts = (Part*)memory + warp * OWN;
  softmax.store(parts, OWN);
  __syncwarp();
#pragma unroll 1
  for (int i = lane; i < OWN * WIDTH / 4; i += 32) {
    int row = i / (WIDTH / 4), dim = i % (WIDTH / 4) * 4, token = tile + warp * OWN + row;
    if (token < first || token >= last) continue;
    const Part& part = parts[row];
    write_out(a, token, blockIdx.y, dim, load_shared_four(part.sums + dim), part.top, part.total);
  }
}

KERNEL(THREADS) prefill_attention(const AttentionArgs a) {
  take_turn();
  const int* sequences = a.cache.sequences;
  // Late tokens have the most keys, so they go first.
  int tile = a.first_token + (gridDim.x - 1 - blockIdx.x) * TOKENS;
  int stop = min(tile + TOKENS, a.tokens);
  for (int first = tile, last; first < stop; first = last) {
    // A sequence's tokens are consecutive, and most tiles hold only one sequence.
    last = sequences[stop - 1] == sequences[first] ? stop : first + 1;
    while (last < stop && sequences[last] == sequences[first]) last++;
    if (first > tile) __syncthreads();
    attend(a, tile, first, last);
  }
}
