// Conversions and reductions. No CUDA header is included, which keeps compiling quick.
#pragma once

#include "arguments.h"

#define INLINE static __device__ __forceinline__
// Without the second bound, the compiler spills registers to fit more blocks on a multiprocessor.
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1) void

#define ALL_LANES 0xffffffffu
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

// It needs the macros above.
#include "faults.h"

INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

// The compiler takes a shuffled value to be the same across the warp, and so needs no code for
// lanes that part. Nor can it work the value out again in a loop, to save a register.
INLINE unsigned uniform(unsigned value, int lane = 0) {
  return __shfl_sync(ALL_LANES, value, lane);
}

// The compiler keeps such a value in a register, where it would work a plain one out again in each
// pass of a loop.
INLINE unsigned kept(unsigned value) { return __shfl_sync(ALL_LANES, value, threadIdx.x); }
INLINE const char* kept(const char* pointer) {
  return (const char*)__shfl_sync(ALL_LANES, (size_t)pointer, threadIdx.x);
}

INLINE int warp_index() { return uniform(threadIdx.x / 32); }

// From sm_90 on, a graph starts a kernel that calls `wait_for_earlier` as soon as the one before it
// has called `let_next_start`. Until its wait, it may read only what no kernel of the graph writes.
// At least one block must wait, as the next kernel's wait relies on this one's.
INLINE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE void wait_for_earlier() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// For the first line of a kernel that has nothing to do before its wait.
INLINE void take_turn() { let_next_start(), wait_for_earlier(); }

// The compiler moves no load across this, and so can neither put one off nor hoard them.
INLINE void keep_loads_apart() { __syncwarp(); }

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

// A pair is a word that holds two 16-bit floats, the first in its low half.
template <int TYPE>
INLINE float2 widen_pair(unsigned pair) {
  if (TYPE == F16) return {widen_f16(pair & 0xffff), widen_f16(pair >> 16)};
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
}

template <int TYPE>
INLINE unsigned narrow_pair(float2 v) {
  unsigned pair;
  if constexpr (TYPE == BF16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(v.y), "f"(v.x));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(v.y), "f"(v.x));
  }
  return pair;
}

// Twice a value that is exact in bfloat16.
INLINE unsigned exact_pair(float value) { return (__float_as_uint(value) >> 16) * 0x10001u; }

// One half of a pair, twice. The instruction that takes it does this for free.
INLINE unsigned twice(unsigned pair, int half) {
  unsigned short halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[half]));
  return pair;
}

// a * b + c in bfloat16, from sm_80 on.
INLINE unsigned fma_pair(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// a & b | c in one instruction. The compiler takes two if both b and c are constants.
INLINE unsigned and_or(unsigned a, unsigned b, unsigned c) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

INLINE float power_of_two(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

INLINE unsigned shared_address(const void* pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// 16 bytes that this multiprocessor will not want again, and so keeps out of its cache.
INLINE void load_once(const void* from, unsigned* out) {
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "l"(__cvta_generic_to_global(from)));
}

// Asks for 128 bytes to be brought into this multiprocessor's cache.
INLINE void prefetch_near(const void* from) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(from)));
}

// One 16-byte read. NVRTC 13.5 splits a plain one on some runs, and the pieces conflict on banks.
INLINE uint4 load_shared_unit(unsigned address) {
  uint4 v;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

INLINE float4 load_shared_four(const float* from) {
  uint4 v = load_shared_unit(shared_address(from));
  return {__uint_as_float(v.x), __uint_as_float(v.y), __uint_as_float(v.z), __uint_as_float(v.w)};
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
  return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0);
}

// What RMSNorm multiplies a row by. An overflow would scale the row to zero and hide the fault.
INLINE float inverse_rms(float squares, int cols, float epsilon) {
  return squares == INFINITY ? NAN : rsqrtf(squares / cols + epsilon);
}

// Whether this block is the last of `count` to get here. That one sees what the others wrote.
// The counter is left at zero again.
INLINE bool arrives_last(unsigned* arrivals, int count) {
  __shared__ bool last;
  __syncthreads();
  if (threadIdx.x == 0) {
    unsigned before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(__cvta_generic_to_global(arrivals)), "r"(count - 1)
                 : "memory");
    last = before == count - 1;
  }
  __syncthreads();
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

// Every thread of a one-dimensional block gets the best. Also a barrier.
INLINE Best block_best(Best best) {
  __shared__ Best bests[32];
  best = warp_best(best);
  __syncthreads();
  if (threadIdx.x % 32 == 0) bests[threadIdx.x / 32] = best;
  __syncthreads();
  return warp_best(bests[min(threadIdx.x % 32, blockDim.x / 32 - 1)]);
}
