// Cooperative groups and libcu++.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

extern "C" __global__ void sum_odd(const int* values, int* total) {
  __shared__ __align__(16) int tile[64];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, values, sizeof tile);
  cg::wait(block);
  int value = tile[63 - threadIdx.x];
  int eights = cg::reduce(cg::tiled_partition<8>(block), value, cg::plus<int>());
  if (value % 2) {
    auto odd = cg::coalesced_threads();
    int sum = cg::reduce(odd, eights, cg::plus<int>());
    if (odd.thread_rank() == 0) cuda::atomic_ref<int, cuda::thread_scope_device>(*total) += sum;
  }
}

extern "C" __global__ void through_barrier(const int* values, int* out, int waits) {
  __shared__ __align__(16) int tile[64], doubled[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 64);
  __syncthreads();
  cuda::memcpy_async(tile + threadIdx.x, values + threadIdx.x, cuda::aligned_size_t<4>(4), barrier);
  barrier.arrive_and_wait();
  doubled[threadIdx.x] = 2 * tile[63 - threadIdx.x];
  auto token = barrier.arrive();
  if (waits) barrier.wait(cuda::std::move(token));
  out[threadIdx.x] = doubled[threadIdx.x ^ 32];
}

extern "C" __global__ void through_pipeline(const int* values, int* out) {
  __shared__ __align__(16) int stages[2][64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int step = 0; step <= 4; step++) {
    if (step < 4) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[step % 2], values + 64 * step, cuda::aligned_size_t<4>(256),
                         pipeline);
      pipeline.producer_commit();
    }
    if (step > 0) {
      pipeline.consumer_wait();
      sum += stages[(step - 1) % 2][63 - threadIdx.x];
      pipeline.consumer_release();
    }
  }
  out[threadIdx.x] = sum;
}

// On sm_90 and later this is one bulk copy, which counts its bytes off against the barrier.
extern "C" __global__ void in_bulk(const int* values, int* out) {
  __shared__ __align__(16) int tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 64);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tile, values, cuda::aligned_size_t<16>(256), barrier);
  barrier.arrive_and_wait();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}
