// Element-wise work on rows of activations. A block is a row.
#include "common.cuh"

KERNEL(128) rms_norm(const NormArgs a) {
  const float* x = a.x + (size_t)blockIdx.x * a.cols;
  float* out = (float*)a.out + (size_t)blockIdx.x * a.cols;
  float norm = row_norm(x, a.cols, a.epsilon);
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    out[i] = x[i] * norm * a.weight[i] + (a.accumulate ? out[i] : 0.0f);
  }
}

KERNEL(128) gather(const GatherArgs a) {
  const float* x = a.x + (size_t)a.rows[blockIdx.x] * a.cols;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    a.out[(size_t)blockIdx.x * a.cols + i] = x[i];
  }
}

// The casts take 4,096 elements as a row.
template <int TYPE>
INLINE void cast(const CastArgs& a) {
  int first = blockIdx.x * 4096, count = min(4096, a.count - first);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    a.out[first + i] = load_float<TYPE>(a.in, first + i) + a.offset;
  }
}

KERNEL(128) cast_bf16(const CastArgs a) { cast<BF16>(a); }
KERNEL(128) cast_f16(const CastArgs a) { cast<F16>(a); }
KERNEL(128) cast_f32(const CastArgs a) { cast<F32>(a); }
