// What becomes of a product's sums. They pass through shared memory as [part][slot][line], which
// turns fragments into runs of a row. A thread then takes the same four lines of several slots.
#pragma once

#include "product.cuh"

// The padding keeps the writes of a fragment off each other's banks.
constexpr int PITCH = LINES + 4, STAGED = TOKENS * PITCH;
constexpr int QUADS = LINES / 4, PASS_SLOTS = THREADS / QUADS;
constexpr int SPAN = LINES % 64 ? SQUARES_SPAN : 64;

// The accumulator of an MMA: lines `line` and 8 further, of slots `slot` and the next.
INLINE void stage_fragment(float* staged, int slot, int line, const float* sums) {
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    int own = slot + lane % 4 * 2 + i % 2;
    if (TOKENS >= 8 || own < TOKENS) staged[own * PITCH + line + lane / 4 + i / 2 * 8] = sums[i];
  }
}

// activation(x), times `up` if it is `gated`. Clamping by comparison lets a NaN through.
INLINE float activate(int activation, float x, bool gated, float up) {
  float z = activation == SILU ? x : 1.59576912f * (x + 0.044715f * x * x * x);
  if (activation == CLAMPED_SILU) {
    x = x > 7 ? 7 : x, z = 1.702f * x;
    up = (up > 7 ? 7 : up < -7 ? -7 : up) + 1;
  }
  float y = activation == GELU ? 0.5f * x * (1.0f + erff(0.70710678f * x))
                               : __fdividef(x, 1.0f + power_of_two(-1.44269504f * z));
  if (activation == SQUARED_RELU) y = fmaxf(x, 0) * x;
  return gated ? y * up : y;
}

INLINE void add_to(float4& sum, float4 v) {
  sum.x += v.x, sum.y += v.y, sum.z += v.z, sum.w += v.w;
}

// A thread's four lines.
struct Quad {
  const CudaProductArgs& a;
  const Factors& f;
  int offset = threadIdx.x % QUADS * 4, line = blockIdx.y * LINES + offset;
  // Its first slot, and the number of slots. Threads past the last whole run of lines have none.
  int first = threadIdx.x / QUADS, count;
  float* staged;
  float4 scales = load_shared_four(f.scales + offset), biases = load_shared_four(f.biases + offset);

  __device__ Quad(const CudaProductArgs& a, const Factors& f, float* all, int slots)
      : a(a), f(f), count(first < PASS_SLOTS ? slots : 0), staged(all + offset) {}

  // Gives the product's values for slot `i`, and returns its row of the output.
  __device__ size_t values(int i, float* y) const { return values(i, f.slots[i], y); }

  __device__ size_t values(int i, Factors::Slot slot, float* y) const {
    float4 sums = load_shared_four(staged + i * PITCH);
    y[0] = fmaf(sums.x * slot.norm, scales.x, biases.x);
    y[1] = fmaf(sums.y * slot.norm, scales.y, biases.y);
    y[2] = fmaf(sums.z * slot.norm, scales.z, biases.z);
    y[3] = fmaf(sums.w * slot.norm, scales.w, biases.w);
    return (unsigned)slot.row;
  }
};

// Any epilogue, for any sizes. Lanes that have nothing to write still take part in the shuffles.
INLINE void finish_any(const Quad& q, int slots) {
  const CudaProductArgs& a = q.a;
#pragma unroll 1
  for (int i = q.first; i - q.first < slots; i += PASS_SLOTS) {
    int count = i < q.count ? min(4, a.w.rows - q.line) : 0, col = q.line, epilogue = a.epilogue;
    float y[4] = {}, old[4] = {};
    size_t row = i < q.count ? q.values(i, y) : 0;
    if (a.w.gated) {
      old[0] = y[0], old[1] = y[2], y[0] = y[1], y[1] = y[3];
      col /= 2, count /= 2, epilogue = GATE;
    }
    float* out = a.out + row * a.out_stride + col;
#pragma unroll
    for (int j = 0; j < 4; j++) {
      if (j >= count) continue;
      if (!a.w.gated && (epilogue == ADD || epilogue == GATE)) old[j] = out[j];
      y[j] *= a.multiplier;
      if (epilogue == ADD) y[j] += old[j];
      if (epilogue >= GATE) {
        y[j] = activate(a.activation, epilogue == GATE ? old[j] : y[j], epilogue == GATE, y[j]);
      }
    }
    if (a.writes_out) store_floats(out, count, y);
    store_operand<SPAN>(a.next, row, col, count, y);
  }
}

// A thread's place in each row of an array, found in one instruction.
template <typename T>
struct Rows {
  const char* first;
  unsigned bytes;

  __device__ Rows(void* first, unsigned bytes) : first(kept((char*)first)), bytes(bytes) {}
  __device__ T& operator[](unsigned row) const {
    __builtin_assume(__isGlobal(first));
    return *(T*)(first + (size_t)row * bytes);
  }
};

// The next three are the epilogues of nearly every layer, for whole and aligned rows.

INLINE void finish_store(const Quad& q) {
  float m = q.a.multiplier, *out = q.a.out + q.line, y[4];
#pragma unroll 2
  for (int i = q.first; i < q.count; i += PASS_SLOTS) {
    size_t row = q.values(i, y);
    *(float4*)(out + row * q.a.out_stride) = {y[0] * m, y[1] * m, y[2] * m, y[3] * m};
  }
}

#if __CUDA_ARCH__ >= 800

template <int ACTIVATION>
INLINE void finish_gate(const Quad& q) {
  const CudaProductArgs& a = q.a;
  unsigned* out = (unsigned*)a.next.data + q.line / 4;
#pragma unroll 2
  for (int i = q.first; i < q.count; i += PASS_SLOTS) {
    float y[4];
    size_t row = q.values(i, y);
    out[row * (a.next.stride / 2)] =
        narrow_pair<BF16>({activate(ACTIVATION, y[0], true, y[1] * a.multiplier),
                           activate(ACTIVATION, y[2], true, y[3] * a.multiplier)});
  }
}

// Adds to the residual stream, and leaves it ready for the next norm.
INLINE void finish_add(const Quad& q, int slots) {
  // The rows of several passes are read at once, since each read takes longer than a pass.
  constexpr int PASSES = (TOKENS + PASS_SLOTS - 1) / PASS_SLOTS, BATCH = PASSES < 4 ? PASSES : 4;
  const CudaProductArgs& a = q.a;
  float4 w = load_shared_four(q.f.weights + q.offset);
  float m = a.multiplier;
  auto out = Rows<float4>(a.out + q.line, 4 * a.out_stride);
  auto next = Rows<uint2>((short*)a.next.data + q.line, 2 * a.next.stride);
  auto span = Rows<float>(a.next.squares + (size_t)(q.line / SPAN) * a.next.rows, 4);
#pragma unroll 1
  for (int first = q.first; first - q.first < slots; first += BATCH * PASS_SLOTS) {
    float4 old[BATCH];
    Factors::Slot own[BATCH];
#pragma unroll
    for (int pass = 0; pass < BATCH; pass++) {
      int i = first + pass * PASS_SLOTS;
      own[pass] = q.f.slots[TOKENS % (BATCH * PASS_SLOTS) ? i % TOKENS : i];
      if (i < q.count) old[pass] = out[own[pass].row];
    }
#pragma unroll
    for (int pass = 0; pass < BATCH; pass++) {
      int i = first + pass * PASS_SLOTS;
      float y[4], squares = 0;
      if (i < q.count) {
        q.values(i, own[pass], y);
        float4 v = {fmaf(y[0], m, old[pass].x), fmaf(y[1], m, old[pass].y),
                    fmaf(y[2], m, old[pass].z), fmaf(y[3], m, old[pass].w)};
        out[own[pass].row] = v;
        next[own[pass].row] = {narrow_pair<BF16>({v.x * w.x, v.y * w.y}),
                               narrow_pair<BF16>({v.z * w.z, v.w * w.w})};
        squares = fmaf(v.w, v.w, fmaf(v.z, v.z, fmaf(v.y, v.y, v.x * v.x)));
      }
      squares = warp_sum<SPAN / 4>(squares);
      if (i < q.count && q.offset % SPAN == 0) span[own[pass].row] = squares;
    }
  }
}

#endif

// Leaves the whole sums in the first part. Of the blocks that split the columns, only the last to
// get here has them, and it adds them in a fixed order. Returns whether this block has them.
INLINE bool add_parts(const Quad& q) {
  const CudaProductArgs& a = q.a;
  if (PARTS == 1 && a.splits == 1) return true;
  int tile = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) / a.splits;
  int own = blockIdx.x % a.splits;
  auto partial = [&](int split, int i) {
    return (float4*)(a.partials + ((size_t)(tile * a.splits + split) * TOKENS + i) * LINES +
                     q.offset);
  };
#pragma unroll 1
  for (int i = q.first; i < q.count; i += PASS_SLOTS) {
    float4 sum = {};
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      add_to(sum, load_shared_four(q.staged + part * STAGED + i * PITCH));
    }
    *(float4*)(q.staged + i * PITCH) = sum;
    if (a.splits > 1) *partial(own, i) = sum;
  }
  if (a.splits == 1) return true;
  if (!arrives_last(a.arrivals + tile, a.splits)) return false;
#pragma unroll 2
  for (int i = q.first; i < q.count; i += PASS_SLOTS) {
    float4 parts[MAX_SPLITS], sum = {};
#pragma unroll
    for (int split = 0; split < MAX_SPLITS; split++) {
      parts[split] = split == own ? load_shared_four(q.staged + i * PITCH) : float4{};
      if (split != own && split < a.splits) parts[split] = __ldcg(partial(split, i));
    }
#pragma unroll
    for (int split = 0; split < MAX_SPLITS; split++) add_to(sum, parts[split]);
    *(float4*)(q.staged + i * PITCH) = sum;
  }
  return true;
}

// All threads call this, once they have staged their sums and found the norms.
INLINE void finish(const CudaProductArgs& a, const Factors& f, float* staged) {
  __syncthreads();
  int slots = f.count;
  Quad q(a, f, staged, slots);
  if (!add_parts(q) || threadIdx.x / 32 * 32 / QUADS >= slots) return;
  bool whole = (blockIdx.y + 1) * LINES <= a.w.rows;
  bool aligned = whole && ((size_t)a.out / 4 | a.out_stride) % 4 == 0;
  if (aligned && !a.w.gated && a.epilogue == STORE && !a.next.data) return finish_store(q);
#if __CUDA_ARCH__ >= 800
  // Only the block that has the last columns pads the operand.
  bool pads = a.next.cols != a.next.stride && blockIdx.y == gridDim.y - 1;
  if (aligned && a.next.data && a.next.type == BF16 && !pads) {
    if (!a.w.gated && a.epilogue == ADD && a.next.weight) return finish_add(q, slots);
    if (a.w.gated && !a.writes_out && a.activation == SILU) return finish_gate<SILU>(q);
    if (a.w.gated && !a.writes_out && a.activation == GELU_TANH) return finish_gate<GELU_TANH>(q);
  }
#endif
  finish_any(q, slots);
}
