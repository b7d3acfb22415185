// Conversions and reductions. No CUDA header is included, which keeps compiling quick.
#pragma once

#include "arguments.h"

#define INLINE static __device__ __forceinline__
// Without the second bound, the compiler spills registers to fit more blocks on a multiprocessor.
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1) void

#define ALL_LANES 0xffffffffu
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE float widen_f16(unsigned short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

INLINE unsigned short narrow_f16(float value) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

// The two 16-bit floats of a word, low half first.
template <int TYPE>
INLINE void widen_pair(unsigned word, float* out) {
  out[0] = TYPE == BF16 ? __uint_as_float(word << 16) : widen_f16(word & 0xffff);
  out[1] = TYPE == BF16 ? __uint_as_float(word & 0xffff0000u) : widen_f16(word >> 16);
}

template <int TYPE>
INLINE float load_float(const void* array, size_t index) {
  if (TYPE == F32) return __ldg((const float*)array + index);
  unsigned short bits = __ldg((const unsigned short*)array + index);
  return TYPE == BF16 ? __uint_as_float((unsigned)bits << 16) : widen_f16(bits);
}

// Loads N words with the widest loads that divide them; `from` is aligned to that width.
template <int N>
INLINE void load_words(const void* from, unsigned* out) {
  constexpr int WIDTH = N % 4 == 0 ? 4 : N % 2 == 0 ? 2 : 1;
#pragma unroll
  for (int i = 0; i < N / WIDTH; i++) {
    if constexpr (WIDTH == 4) {
      uint4 v = __ldg((const uint4*)from + i);
      out[4 * i] = v.x, out[4 * i + 1] = v.y, out[4 * i + 2] = v.z, out[4 * i + 3] = v.w;
    } else if constexpr (WIDTH == 2) {
      uint2 v = __ldg((const uint2*)from + i);
      out[2 * i] = v.x, out[2 * i + 1] = v.y;
    } else {
      out[i] = __ldg((const unsigned*)from + i);
    }
  }
}

INLINE unsigned shared_address(const void* pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// One 16-byte read. NVRTC 13.5 splits a plain one on some runs, and the pieces conflict on banks.
INLINE float4 load_shared_four(const float* from) {
  float4 v;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(shared_address(from)));
  return v;
}

// Every lane gets the sum over its aligned run of LANES lanes.
template <int LANES = 32>
INLINE float warp_sum(float value) {
#pragma unroll
  for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

// Every thread of a one-dimensional block gets the sum. Also a barrier.
INLINE float block_sum(float value) {
  __shared__ float sums[32];
  value = warp_sum(value);
  __syncthreads();
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < blockDim.x / 32; warp++) total += sums[warp];
  return total;
}

// What RMSNorm multiplies a row by. An overflow would scale the row to zero and hide the fault.
INLINE float inverse_rms(float squares, int cols, float epsilon) {
  return squares == INFINITY ? NAN : rsqrtf(squares / cols + epsilon);
}

// The same for a row that the whole block looks at together. Also a barrier.
INLINE float row_norm(const float* x, int cols, float epsilon) {
  float squares = 0;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) {
    float value = __ldcg(x + i);
    squares = fmaf(value, value, squares);
  }
  return inverse_rms(block_sum(squares), cols, epsilon);
}

// Whether this block is the last of `count` to get here. That one sees what the others wrote, if
// it reads with __ldcg, past its multiprocessor's cache. The counter is left at zero again.
INLINE bool arrives_last(unsigned* arrivals, int count) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(arrivals, count - 1) == count - 1;
  __syncthreads();
  __threadfence();
  return last;
}

struct Best {
  float value;
  int index;
};

// The larger value, or on a tie the lower index.
INLINE Best better(Best a, Best b) {
  return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
}

INLINE Best warp_best(Best best) {
#pragma unroll
  for (int step = 16; step; step /= 2) {
    best = better(best, {__shfl_xor_sync(ALL_LANES, best.value, step),
                         __shfl_xor_sync(ALL_LANES, best.index, step)});
  }
  return best;
}
