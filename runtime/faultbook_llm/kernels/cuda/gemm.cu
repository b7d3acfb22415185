// out = x W^T on tensor cores, for one slot or for many.
//
// A block's warps form PARTS teams, which take the steps in turn and add up their sums at the end.
// A team copies weights and x into its own ring of STAGES steps in shared memory, so that the next
// steps are on their way while it multiplies one.
#include "epilogue.cuh"
#if WARPGROUPS
#include "multiply_by_warpgroup.cuh"
#else
#include "multiply.cuh"
#endif

constexpr int TEAM = THREADS / PARTS;
// A stage is a step of x, and then a step of each tile of weights.
constexpr int X_BYTES = STEP / 64 * SLAB_BYTES;
constexpr int STAGE_BYTES = (X_BYTES + LINES / 16 * STEP_BYTES + ALIGN - 1) / ALIGN * ALIGN;
// The steps that are on their way while one is multiplied.
constexpr int AHEAD = STAGES - BUSY_STAGES;

INLINE void wait_for_team(int part) {
  if (TEAM == 32) {
    __syncwarp();
  } else {
    asm volatile("bar.sync %0, %1;" ::"r"(PARTS == 1 ? 1 : 1 + part), "n"(TEAM) : "memory");
  }
}

// A thread's share of copying its team's steps, one after the other.
struct Loader {
  // So many threads copy a tile of weights. Eight copy 64 columns of a slot, so the team takes ROWS
  // of the X_ROWS such rows at once.
  static constexpr int SHARERS = TEAM / (LINES / 16), X_ROWS = X_BYTES / 128;
  static constexpr int ROWS = TEAM / 8, OWN_ROWS = TOKENS > ROWS ? TOKENS / ROWS : 1;
  unsigned thread = threadIdx.x % TEAM, weights_to, x_to;
  const char *weights, *rows[OWN_ROWS];

  __device__ Loader(const Slots& slots, unsigned ring, int step) {
    const CudaProductArgs& a = slots.a;
    unsigned tile = thread / SHARERS, offset = 16 * (thread % SHARERS), row = thread / 8;
    weights_to = kept(ring + X_BYTES + tile * STEP_BYTES + offset);
    weights = tile_of(a.w, slots.expert, blockIdx.y * LINES + 16 * tile);
    weights = kept(weights + step * STEP_BYTES + offset);
    x_to = kept(ring + row * 128 + (thread ^ row % TOKENS) % 8 * 16);
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
      size_t start = (size_t)slots.x_row(row % TOKENS + i * ROWS) * a.x.stride + step * STEP;
      rows[i] = kept((const char*)a.x.data + 2 * (start + row / TOKENS * 64 + thread % 8 * 8));
    }
  }

  __device__ void copy_weights(unsigned stage) {
#pragma unroll
    for (int i = 0; i < STEP_BYTES; i += 16 * SHARERS) {
      if (i + 16 * (thread % SHARERS) >= STEP_BYTES) continue;
      copy_async(weights_to + stage + i, weights + i);
    }
    weights += PARTS * STEP_BYTES;
  }

  __device__ void copy_x(unsigned stage) {
#pragma unroll
    for (int row = 0; row < X_ROWS; row += ROWS) {
      if (row + thread / 8 >= X_ROWS) continue;
      copy_async((x_to ^ row % TOKENS % 8 * 16) + stage + row * 128,
                 rows[row / ROWS % OWN_ROWS] + row / TOKENS * 128);
    }
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) rows[i] += PARTS * STEP * 2;
  }
};

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void gemm(const CudaProductArgs a) {
  extern __shared__ __align__(ALIGN) char memory[];
  __shared__ Factors factors;
  let_next_start();
  if (a.order || a.experts) wait_for_earlier();
  Slots slots(a);
  if (slots.count() <= 0) return;
  int warp = warp_index(), part = PARTS == 1 ? 0 : warp / (TEAM / 32);
  int tile = warp * TILES % (LINES / 16);
  int slot = warp * TILES / (LINES / 16) * WARP_TOKENS % TOKENS;
  int steps = ceil_div(a.w.cols, STEP), split = blockIdx.x % a.splits;
  int first = steps * split / a.splits, count = steps * (split + 1) / a.splits - first;
  int left = ceil_div(count - part, PARTS);
  unsigned ring = shared_address(memory) + part * STAGES * STAGE_BYTES;

  Loader loader(slots, ring, first + part);
  // The weights depend on no earlier kernel, so they set out while those finish.
#pragma unroll 1
  for (int i = 0; i < min(AHEAD, left); i++) loader.copy_weights(i * STAGE_BYTES);
  load_line_factors(slots, factors);
  wait_for_earlier();
#pragma unroll 1
  for (int i = 0; i < AHEAD; i++) {
    if (i < left) loader.copy_x(i * STAGE_BYTES);
    commit_copies();
  }
  load_slot_factors(slots, factors);

  Multiplier multiplier(ring + X_BYTES + tile * STEP_BYTES, ring + slot * 128);
  Sums sums = {};
  auto after = [](unsigned at) { return at == (STAGES - 1) * STAGE_BYTES ? 0 : at + STAGE_BYTES; };
  unsigned stage = 0, spare = AHEAD * STAGE_BYTES;
#pragma unroll 1
  for (; left > 0; left--) {
    wait_for_copies<AHEAD - 1>();
    multiplier.publish_copies();
    // This step's stage is now whole, and the team has left the one that is about to be refilled.
    wait_for_team(part);
    if (left > AHEAD) loader.copy_weights(spare), loader.copy_x(spare);
    commit_copies();
    multiplier.add(stage, sums);
    spare = BUSY_STAGES == 1 ? stage : after(spare), stage = after(stage);
  }
  multiplier.finish(sums);

  // The sums are staged in what was the ring.
  __syncthreads();
  float* staged = (float*)memory;
#pragma unroll
  for (int i = 0; i < TILES * OCTETS; i++) {
    int m = i / OCTETS, n = i % OCTETS;
    stage_fragment(staged + part * STAGED, slot + 8 * n, 16 * (tile + m), sums[m][n]);
  }
  find_norms(a.x, factors);
  finish(a, factors, staged);
}
