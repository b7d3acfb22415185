// Hopper's MMA, which four warps start together and which runs while they go on.
#pragma once

#include "common.cuh"

// The instruction names each of a thread's sums.
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 \
  NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64                                                                     \
  NAMES_32                                                                           \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128                                                                  \
  NAMES_64                                                                         \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76"              \
  ", %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89"              \
  ", %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102"           \
  ", %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115" \
  ", %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)
#define WGMMA(n, types, count, operands)                                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." types " {" NAMES_##count \
               "}, " operands ", 1, 1, 1, 0;"                                             \
               : SUMS_##count(0)                                                          \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(descriptor))
#define WGMMA_OF(types)                                                       \
  if constexpr (N == 32) WGMMA(32, types, 16, "{%16, %17, %18, %19}, %20");   \
  if constexpr (N == 64) WGMMA(64, types, 32, "{%32, %33, %34, %35}, %36");   \
  if constexpr (N == 128) WGMMA(128, types, 64, "{%64, %65, %66, %67}, %68"); \
  if constexpr (N == 256) WGMMA(256, types, 128, "{%128, %129, %130, %131}, %132")

// Starts c[16 x N] += a[16 x 16] b[16 x N] in each of the four warps. a and each eight columns of c
// are held as for `multiply_add`. They share b, which is at 16 times `unit` in shared memory.
template <int TYPE, int N>
INLINE void start_multiply_add(uint4 a, unsigned unit, float* c) {
  static_assert(N == 32 || N == 64 || N == 128 || N == 256);
  // Each column of b is a swizzled row of 128 bytes, so eight of them take 1,024.
  unsigned long long descriptor = 1ull << 62 | 1024ull / 16 << 32 | unit;
  if constexpr (TYPE == BF16) {
    WGMMA_OF("bf16.bf16");
  } else {
    WGMMA_OF("f16.f16");
  }
}

// Goes between writing a register and starting an MMA that reads it.
INLINE void fence_registers() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Goes between a thread's writes to shared memory and the barrier before an MMA that reads them.
INLINE void fence_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING of the warp's committed groups are unfinished.
template <int PENDING>
INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler moves neither the writing nor the reading of a value across this.
INLINE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
INLINE void pin(uint4& v) {
  asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory");
}
