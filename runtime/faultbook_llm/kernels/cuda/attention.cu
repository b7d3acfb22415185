// Causal grouped-query attention over the paged cache, for tokens that are alone in their sequence.
//
// A block takes token blockIdx.x, the HEADS query heads of blockIdx.y (which share a K/V head) and
// part blockIdx.z of the pages. Its warps take those pages in turn, straight from global memory
// into registers, and merge through shared memory. The block that finishes last merges the parts.
#if TENSOR_CORES
#include "softmax.cuh"
#else
#include "plain_softmax.cuh"
#endif

constexpr int WARPS = THREADS / 32, TILES = WIDTH / 16;
constexpr int FEWEST_PAGES = 8;
// Tiles in flight: a whole page, unless the registers cannot hold one.
constexpr int AHEAD = WIDTH <= 256 ? 2 * TILES : __CUDA_ARCH__ < 1000 ? 4 : 2;

// A warp merges up to 32 parts of one query at once: each lane weighs a part, and then sums four
// dimensions of them all. `read` loads 16 bytes, and `write` takes a dimension, its sums, the top
// and the total.
template <typename Read, typename Write>
INLINE void merge(const Part* parts, int stride, int count, Read read, Write write) {
  int lane = threadIdx.x % 32;
  // NVRTC leaves unset, and not zero, the members that a list leaves out.
  float4 own = lane < count ? read(&parts[lane * stride].top) : float4{-INFINITY, 0, 0, 0};
  float top = warp_best({own.x, 0}).value, weight = power_of_two(own.x - shift_for(top));
  float total = warp_sum(own.y * weight);
#pragma unroll 1
  for (int first = 0; first < WIDTH; first += 128) {
    int dim = first + 4 * lane;
    float4 sums = {};
#pragma unroll 8
    for (int i = 0; i < count; i++) {
      float4 part = dim < WIDTH ? read(parts[i * stride].sums + dim) : float4{};
      float w = __shfl_sync(ALL_LANES, weight, i);
      sums.x += w * part.x, sums.y += w * part.y, sums.z += w * part.z, sums.w += w * part.w;
    }
    if (dim < WIDTH) write(dim, sums, top, total);
  }
}

KERNEL(THREADS) attention(const AttentionArgs a) {
  __shared__ Part staged[WARPS][HEADS];
  let_next_start();
  const PagedCache& c = a.cache;
  int lane = threadIdx.x % 32, warp = warp_index();
  int token = blockIdx.x, first_head = blockIdx.y * HEADS;
  int end = a.horizons[token] + 1, start = max(c.positions[token] + 1 - a.window, 0);
  int first_page = start / PAGE, pages = ceil_div(end, PAGE) - first_page;
  int length = max(FEWEST_PAGES, ceil_div(pages, a.splits));
  int parts = max(ceil_div(pages, length), 1);
  if (blockIdx.z >= parts) return;
  int end_page = first_page + min(pages, (blockIdx.z + 1) * length);
  int index = first_page + blockIdx.z * length + warp;

  const int* table = pages_of(c, token);
  const uint4* keys = (const uint4*)head_share(c, 0, first_head / (c.heads / c.kv_heads)) + lane;
  int page = index < end_page ? table[index] : 0;
  // A warp checks its pages first, and takes none if one is out of range.
  bool sound = true;
#pragma unroll 1
  for (int i = index + lane * WARPS; i < end_page; i += THREADS) sound &= is_page(&c, table[i]);
  if (!__all_sync(ALL_LANES, sound)) index = end_page;
  wait_for_earlier();
  Softmax<1> softmax(a, [&](int h) { return query_of(a, token, first_head + min(h, HEADS - 1)); });
#pragma unroll 1
  for (; index < end_page; index += WARPS) {
    const uint4* at = keys + page * (c.page_stride / 8);
    uint4 tiles[2 * TILES];
    auto load = [&](int i) {
      load_once(at + i / TILES * c.kv_heads * 32 * TILES + i % TILES * 32, &tiles[i].x);
    };
#pragma unroll
    for (int i = 0; i < AHEAD; i++) load(i);
    auto tile = [&](int, int i) {
      if (i + AHEAD < 2 * TILES) keep_loads_apart(), load(i + AHEAD);
      return tiles[i];
    };
    if (index + WARPS < end_page) page = table[index + WARPS];
    int base = index * PAGE;
    softmax.add<1>(tile, base < start || base + PAGE > end,
                   [&](int, int, int key) { return base + key >= start && base + key < end; });
  }
  softmax.store(staged[warp], HEADS);
  if (lane < HEADS) *(float2*)(&staged[warp][lane].total + 1) = {};
  __syncthreads();

  size_t first = (size_t)token * c.heads + first_head;
  auto stored = [&](int h) { return (Part*)a.partials + (first + h) * a.max_parts; };
  for (int h = warp; h < HEADS; h += WARPS) {
    merge(staged[0] + h, HEADS, WARPS, load_shared_four,
          [&](int dim, float4 sums, float top, float total) {
            if (parts == 1) return write_out(a, token, first_head + h, dim, sums, top, total);
            *(float4*)(stored(h)[blockIdx.z].sums + dim) = sums;
            if (dim == 0) *(float4*)&stored(h)[blockIdx.z].top = {top, total, 0, 0};
          });
  }
  if (parts == 1 || !arrives_last(a.arrivals + first, parts)) return;
  for (int h = warp; h < HEADS; h += WARPS) {
    merge(
        stored(h), 1, parts, [](const float* from) { return __ldcg((const float4*)from); },
        [&](int dim, float4 sums, float top, float total) {
          write_out(a, token, first_head + h, dim, sums, top, total);
        });
  }
}
