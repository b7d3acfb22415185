// Correct uses of collectives, barriers and atomics: none may trip a check.
#include "cases.cuh"

CASES(collectives) {
  INPUTS(u32, a, b, c);
  u32 lane = threadIdx.x % 32, half = lane < 16 ? 0xffffu : 0xffff0000u;
  CASE(index, __shfl_sync(~0u, a, b));
  CASE(index_in_eights, __shfl_sync(~0u, a, b, 8));
  CASE(up, __shfl_up_sync(~0u, a, 3, 16));
  CASE(down, __shfl_down_sync(~0u, a, 5, 8));
  CASE(butterfly, __shfl_xor_sync(half, a, 9));
  CASE(ballot, __ballot_sync(half, a & 1));
  CASE(any, __any_sync(~0u, a % 64 == 0));
  CASE(all, __all_sync(~0u, a % 64 != 0));
  CASE(match, __match_any_sync(~0u, (u64)(a % 4) << 40));
  CASE(sum, __reduce_add_sync(~0u, a));
  CASE(signed_min, __reduce_min_sync(half, (int)a));
  CASE(active, a & 1 ? __activemask() : 0);
  CASE(block_count, __syncthreads_count(a & 1));
  CASE(block_or, __syncthreads_or(a % 256 == 0));
  CASE(block_and, __syncthreads_and(a % 256 != 0));
}

struct Totals {
  u64 wide;
  double precise;
  float single;
  int least;
  u32 greatest, wrapped, bits, locked;
};

__device__ void accumulate(Totals* totals, int value) {
  atomicAdd(&totals->wide, (u64)value << 32);
  atomicAdd(&totals->precise, (double)value);
  atomicAdd(&totals->single, (float)value);
  atomicMin(&totals->least, value);
  atomicMax(&totals->greatest, (u32)value);
  atomicInc(&totals->wrapped, 99);
  atomicXor(&totals->bits, (u32)value);
}

extern "C" __global__ void atomics(const int* values, Totals* all, Totals* each, int* lock) {
  __shared__ Totals own;
  if (threadIdx.x == 0) own = Totals{};
  __syncthreads();
  int value = values[blockIdx.x * blockDim.x + threadIdx.x];
  accumulate(all, value);
  accumulate(&own, value);
  while (atomicCAS(lock, 0, 1)) {
  }
  *(volatile u32*)&all->locked += 1;
  __threadfence();
  atomicExch(lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) each[blockIdx.x] = own;
}

extern "C" __global__ void last_block_sums(int* parts, u32* finished, int* total) {
  __shared__ bool last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = blockIdx.x;
    __threadfence();
    last = atomicAdd(finished, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  for (int i = threadIdx.x; last && i < gridDim.x; i += blockDim.x) atomicAdd(total, parts[i]);
}

// The second warp produces and the first consumes, through two named barriers.
extern "C" __global__ void hand_over(int* out) {
  __shared__ int slot[32];
  int lane = threadIdx.x % 32, sum = 0;
  for (int round = 0; round < 4; round++) {
    if (threadIdx.x >= 32) {
      if (round) asm volatile("bar.sync 2, 64;" ::: "memory");
      slot[lane] = lane * round;
      asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += slot[31 - lane];
      if (round < 3) asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  if (threadIdx.x < 32) out[lane] = sum;
}

// Neighbouring threads write single bytes of one word, and half-warps trade them.
extern "C" __global__ void trade_bytes(unsigned char* out) {
  __shared__ unsigned char bytes[64];
  bytes[threadIdx.x] = threadIdx.x;
  __syncwarp(threadIdx.x % 32 < 16 ? 0xffffu : 0xffff0000u);
  out[threadIdx.x] = bytes[threadIdx.x ^ 15];
}

extern "C" __global__ void wait_for_last_thread(int* out) {
  __shared__ volatile int flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) flag = 7;
  while (!flag) {
  }
  out[threadIdx.x] = flag;
}

extern "C" __global__ void copy_tail(const int4* from, int bytes, int4* out) {
  __shared__ int4 tile[32];
  int present = max(0, min(16, bytes - 16 * (int)threadIdx.x));
  u32 to = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\ncp.async.wait_all;" ::"r"(to),
               "l"(from + threadIdx.x), "r"(present)
               : "memory");
  __syncthreads();
  out[31 - threadIdx.x] = tile[31 - threadIdx.x];
}
