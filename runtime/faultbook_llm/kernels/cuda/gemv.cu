// out = W x for one slot, with RMSNorm before and the bias, gate or residual after.
// blockIdx.y is the slot. A block stages x in shared memory, and each of its warps takes four
// rows, with lanes on consecutive chunks so that the weights are read once, coalesced.
#include "epilogue.cuh"

constexpr int THREADS = 128;
constexpr int ROWS = 4;
constexpr int TILE = 8192;

// Four floats of padding after every 32 keep the lanes' 16-byte reads on different banks.
INLINE int staged_index(int col) { return col + col / 32 * 4; }

// Returns this thread's share of the sum of squares.
INLINE float stage(const float* x, const float* norm, int count, float* staged) {
  float squares = 0;
  for (int i = threadIdx.x; i < count; i += THREADS) {
    float value = x[i];
    squares = fmaf(value, value, squares);
    staged[staged_index(i)] = norm ? value * __ldg(norm + i) : value;
  }
  // NVFP4 rows can end in half a chunk.
  if (count + threadIdx.x < ceil_div(count, CHUNK) * CHUNK) {
    staged[staged_index(count + threadIdx.x)] = 0;
  }
  return squares;
}

INLINE void load_staged(const float* staged, int col, float* out) {
  if constexpr (CHUNK == 1) {
    out[0] = staged[staged_index(col)];
  } else {
#pragma unroll
    for (int i = 0; i < CHUNK / 4; i++) {
      float4 v = load_shared_four(staged + staged_index(col) + 4 * i);
      out[4 * i] = v.x, out[4 * i + 1] = v.y, out[4 * i + 2] = v.z, out[4 * i + 3] = v.w;
    }
  }
}

// One step of reducing two sums at once: lanes with `bit` set keep b, the others a.
INLINE float fold(float a, float b, int bit) {
  bool upper = threadIdx.x & bit;
  return (upper ? b : a) + __shfl_xor_sync(ALL_LANES, upper ? a : b, bit);
}

KERNEL(THREADS) gemv(const LinearArgs a) {
  extern __shared__ __align__(16) float staged[];
  int lane = threadIdx.x % 32, slot = blockIdx.y, cols = a.w.cols;
  int line = (blockIdx.x * (THREADS / 32) + threadIdx.x / 32) * ROWS;
  int expert = a.experts ? a.experts[slot] : 0;
  const float* x = (const float*)a.x + (size_t)(slot / a.fanout) * cols;

  float sums[ROWS] = {}, squares = 0;
  for (int base = 0; base < cols; base += TILE) {
    int count = min(TILE, cols - base);
    if (base) __syncthreads();
    squares += stage(x + base, a.norm ? a.norm + base : nullptr, count, staged);
    __syncthreads();
#pragma unroll(CHUNK <= 8 ? 4 : 2)
    for (int col = lane * CHUNK; col < count; col += 32 * CHUNK) {
      Chunk chunks[ROWS];
      fetch_four(a.w, expert, line, base + col, chunks);
      float inputs[CHUNK], total = 0;
      load_staged(staged, col, inputs);
#pragma unroll
      for (int i = 0; i < CHUNK; i++) total += inputs[i];
#pragma unroll
      for (int r = 0; r < ROWS; r++) sums[r] += dot(chunks[r], inputs, total);
    }
  }

  // Lanes 8r to 8r + 7 end up with row r.
  float sum = warp_sum<8>(fold(fold(sums[0], sums[2], 16), fold(sums[1], sums[3], 16), 8));
  if (a.norm) sum *= inverse_rms(block_sum(squares), cols, a.epsilon);
  float next = __shfl_xor_sync(ALL_LANES, sum, 8);
  if (lane % 16 == 0) finish_pair(a, expert, slot, line + lane / 8, sum, next);

  if (a.post_norm && arrives_last(a.arrivals + slot, gridDim.x)) {
    const float* y = a.out + (size_t)slot * a.out_stride;
    float norm = row_norm(y, a.w.rows, a.post_epsilon);
    for (int i = threadIdx.x; i < a.w.rows; i += THREADS) {
      a.residual[(size_t)slot * a.w.rows + i] += __ldcg(y + i) * norm * a.post_norm[i];
    }
  }
}
