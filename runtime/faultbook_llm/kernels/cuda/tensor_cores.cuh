// The instructions of sm_80 and later that the tiled kernels are built from.
#pragma once

#include "common.cuh"

// Starts a copy of 16 bytes into shared memory.
INLINE void copy_async(unsigned to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are unfinished.
template <int PENDING>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four 8 x 8 matrices. Lanes 8 * m to 8 * m + 7 give the addresses of the rows of matrix m.
INLINE void load_matrices(unsigned row, unsigned* out) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(row)
               : "memory");
}

// Of an 8 x 8 matrix, of which lane l holds row l / 4, columns 2 * (l % 4) and the next.
INLINE unsigned transpose(unsigned pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// c[16 x 8] += a[16 x 16] b[16 x 8]. Lane l holds columns 2 * (l % 4) and the next, of rows l / 4
// (in c[0] and c[1]) and l / 4 + 8 (in c[2] and c[3]). Of b it holds column l / 4.
template <int TYPE>
INLINE void multiply_add(uint4 a, const unsigned* b, float* c) {
#define MMA(types)                                                                    \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b[0]), "r"(b[1]))
  if constexpr (TYPE == BF16) {
    MMA("bf16.bf16");
  } else {
    MMA("f16.f16");
  }
#undef MMA
}
