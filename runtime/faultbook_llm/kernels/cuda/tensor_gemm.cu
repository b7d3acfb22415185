// out = x W^T on tensor cores, with the bias, gate or residual applied on the way out.
//
// A block takes slot tile blockIdx.x, line tile blockIdx.y and expert blockIdx.z, so blocks that
// share weights run together. Each of its four warps takes all the slots and a quarter of the
// lines. 64 columns at a time pass through a ring of stages in shared memory: activations and
// dense weights by asynchronous copy, and packed weights through registers, where they are decoded.
#include "epilogue.cuh"
#include "tensor_cores.cuh"

constexpr int OPERAND = FORMAT == F16 ? F16 : BF16;
constexpr int THREADS = 128;
constexpr int DEPTH = 64;

// Writes a row of x in 16 bits, after RMSNorm if there are weights. A block is a row.
KERNEL(THREADS) narrow_rows(const NormArgs a) {
  const float* x = a.x + (size_t)blockIdx.x * a.cols;
  unsigned* out = (unsigned*)a.out + (size_t)blockIdx.x * a.cols / 2;
  float norm = a.weight ? row_norm(x, a.cols, a.epsilon) : 1.0f;
  for (int i = 2 * threadIdx.x; i < a.cols; i += 2 * THREADS) {
    float low = x[i] * norm, high = x[i + 1] * norm;
    if (a.weight) low *= a.weight[i], high *= a.weight[i + 1];
    out[i / 2] = narrow_pair<OPERAND>(low, high);
  }
}

// A staged row is eight units of 16 bytes. Permuting them by the row's number puts the same unit
// of eight consecutive rows on different banks.
INLINE uint4* unit_at(uint4* stage, int row, int unit) {
  return stage + row * 8 + (unit ^ row % 8);
}

template <int SLOTS, int LINES, int STAGES>
INLINE void multiply(const LinearArgs& a) {
  constexpr int SLOT_TILES = SLOTS / 16, LINE_TILES = LINES / 32;
  // Slots come first in a stage, then lines.
  constexpr int STAGE_UNITS = (SLOTS + LINES) * 8;
  extern __shared__ uint4 ring[];

  Segment segment(a, blockIdx.z, blockIdx.x, SLOTS);
  if (segment.count <= 0) return;
  int expert = blockIdx.z, first_line = blockIdx.y * LINES, cols = a.w.cols;
  int lane = threadIdx.x % 32, warp_line = threadIdx.x / 32 * (LINES / 4);
  int steps = ceil_div(cols, DEPTH);

  // Eight threads copy a row, so a thread copies one unit of every sixteenth row.
  int copy_row = threadIdx.x / 8, copy_unit = threadIdx.x % 8;
  const uint4* sources[SLOT_TILES + LINES / 16];
#pragma unroll
  for (int i = 0; i < SLOT_TILES; i++) {
    size_t row = segment.slot(min(copy_row + 16 * i, segment.count - 1)) / a.fanout;
    sources[i] = (const uint4*)a.x + row * (cols / 8);
  }
#pragma unroll
  for (int i = 0; i < LINES / 16; i++) {
    size_t row = row_of(a.w, expert, first_line + copy_row + 16 * i);
    sources[SLOT_TILES + i] = (const uint4*)a.w.data + row * (cols / 8);
  }
  auto start_copies = [&](int step) {
    int unit = step * 8 + copy_unit;
    bool inside = unit < cols / 8;
#pragma unroll
    for (int i = 0; i < SLOT_TILES + (QUANTIZED ? 0 : LINES / 16); i++) {
      uint4* to = unit_at(ring + step % STAGES * STAGE_UNITS, copy_row + 16 * i, copy_unit);
      if (step < steps) copy_async(to, sources[i] + (inside ? unit : 0), inside);
    }
    commit_copies();
  };

  // Eight threads take a quad's two chunks, which are adjacent in memory.
  constexpr int HELD = (2 * LINES + THREADS - 1) / THREADS;
  int own_line = threadIdx.x / 8 * 4 + threadIdx.x % 4, own_chunk = threadIdx.x / 4 % 2;
  Chunk held[HELD];
  auto fetch_packed = [&](int step) {
    if (!QUANTIZED || step >= steps || own_line >= LINES) return;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
      int col = step * DEPTH + own_chunk * 32;
      held[i] = col < cols ? fetch(a.w, expert, first_line + own_line + 64 * i, col) : Chunk{};
    }
  };
  auto stage_packed = [&](int step) {
    if constexpr (QUANTIZED) {
      if (step >= steps || own_line >= LINES) return;
#pragma unroll
      for (int i = 0; i < HELD; i++) {
        float v[CHUNK];
        decode(held[i], v);
#pragma unroll
        for (int u = 0; u < CHUNK / 8; u++) {
          auto pair = [&](int k) { return narrow_pair<OPERAND>(v[8 * u + k], v[8 * u + k + 1]); };
          *unit_at(ring + step % STAGES * STAGE_UNITS, SLOTS + own_line + 64 * i,
                   4 * own_chunk + u) = {pair(0), pair(2), pair(4), pair(6)};
        }
      }
    }
  };

#pragma unroll 1
  for (int step = 0; step < STAGES - 1; step++) start_copies(step);
  fetch_packed(0);
  stage_packed(0);

  float sums[SLOT_TILES][LINE_TILES][4] = {};
  for (int step = 0; step < steps; step++) {
    wait_for_copies<STAGES - 2>();
    // This step's stage is whole, and everyone has left the one that is about to be refilled.
    __syncthreads();
    start_copies(step + STAGES - 1);
    fetch_packed(step + 1);
    uint4* stage = ring + step % STAGES * STAGE_UNITS;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      unsigned weights[LINE_TILES][4];
#pragma unroll
      for (int n = 0; n < LINE_TILES; n++) {
        int row = SLOTS + warp_line + 8 * n + lane % 8;
        load_matrices(unit_at(stage, row, 4 * half + lane / 8), weights[n]);
      }
#pragma unroll
      for (int m = 0; m < SLOT_TILES; m++) {
        if (16 * m >= segment.count) continue;
#pragma unroll
        for (int k = 0; k < 2; k++) {
          unsigned inputs[4];
          load_matrices(unit_at(stage, 16 * m + lane % 16, 4 * half + 2 * k + lane / 16), inputs);
#pragma unroll
          for (int n = 0; n < LINE_TILES; n++) {
            multiply_add<OPERAND>(inputs, weights[n] + 2 * k, sums[m][n]);
          }
        }
      }
    }
    stage_packed(step + 1);
  }

  // The sums pass through shared memory, so that one compact loop finishes them with whole-row
  // writes. The padding spreads a fragment's rows over the banks.
  constexpr int PAIRS = LINES / 2, STRIDE = PAIRS + 4;
  static_assert(SLOTS * STRIDE * sizeof(float2) <= STAGES * STAGE_UNITS * sizeof(uint4));
  float2* tile = (float2*)ring;
  __syncthreads();
#pragma unroll
  for (int m = 0; m < SLOT_TILES; m++) {
#pragma unroll
    for (int n = 0; n < LINE_TILES; n++) {
      float2* at = tile + (16 * m + lane / 4) * STRIDE + warp_line / 2 + 4 * n + lane % 4;
      at[0] = {sums[m][n][0], sums[m][n][1]};
      at[8 * STRIDE] = {sums[m][n][2], sums[m][n][3]};
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < segment.count * PAIRS; i += THREADS) {
    float2 pair = tile[i / PAIRS * STRIDE + i % PAIRS];
    finish_pair(a, expert, segment.slot(i / PAIRS), first_line + i % PAIRS * 2, pair.x, pair.y);
  }
}

KERNEL(THREADS) tensor_gemm(const LinearArgs a) { multiply<64, 128, 3>(a); }

// A decoding batch is bound by memory, so it gets more blocks and a deeper ring.
KERNEL(THREADS) tensor_gemm_thin(const LinearArgs a) { multiply<32, 32, 6>(a); }
