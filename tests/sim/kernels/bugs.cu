// One planted bug per kernel. The line to be reported ends with the comment "here".
// Each runs as one block of 64 threads, on 64 written ints, with 64 bytes of dynamic shared memory.

#define KERNEL(name) extern "C" __global__ void name(int* data, int one)
#define TID ((int)threadIdx.x)

__device__ int table[8];
__constant__ int constants[8];

KERNEL(write_past_end) {
  data[TID + one] = 1;  // here
}

KERNEL(read_before_start) {
  int value = data[TID - one];  // here
  data[TID] = value + 1;
}

KERNEL(atomic_past_end) {
  atomicAdd(data + TID + one, 1);  // here
}

KERNEL(past_device_variable) {
  table[TID] = one;  // here
}

KERNEL(past_constant) {
  data[TID] = constants[TID];  // here
}

KERNEL(null_pointer) {
  *(int*)(size_t)(one - 1) = 1;  // here
}

KERNEL(misaligned_vector) {
  *(int4*)(data + one) = make_int4(one, 2, 3, 4);  // here
}

KERNEL(past_shared_into_neighbour) {
  __shared__ int first[64], second[64];
  second[TID] = data[TID];
  first[TID + one] = 1;  // here
  __syncthreads();
  data[TID] = first[63 - TID] + second[63 - TID];
}

KERNEL(past_dynamic_shared) {
  extern __shared__ int dynamic[];
  dynamic[TID] = 1;  // here
}

KERNEL(misaligned_shared) {
  extern __shared__ char bytes[];
  *(int*)(bytes + one) = 1;  // here
}

KERNEL(past_local_array) {
  int own[8] = {};
  own[TID % 8] = one;
  data[TID] = own[TID * one];  // here
}

KERNEL(uninitialized_shared) {
  __shared__ int tile[64];
  if (TID != 40) tile[TID] = data[TID];
  __syncthreads();
  data[TID] = tile[63 - TID];  // here
}

KERNEL(loop_on_uninitialized) {
  __shared__ int counts[64];
  if (TID == 0) counts[one] = 1;
  __syncthreads();
  int count = counts[TID];  // here
  while (count != 12345) count = atomicOr(data, count);
}

KERNEL(read_before_write) {
  __shared__ int tile[64];
  tile[TID] = data[TID];  // here
  data[TID] = tile[TID ^ 32 * one];
}

KERNEL(read_after_write) {
  __shared__ int tile[64];
  tile[TID] = data[TID];
  __syncwarp();
  data[TID] = tile[TID % 32];  // here
}

KERNEL(write_after_read) {
  __shared__ int tile[64];
  tile[TID] = data[TID];
  __syncthreads();
  data[TID] = tile[(TID + one) % 64];
  tile[TID] = 0;  // here
  __syncthreads();
  data[TID] += tile[63 - TID];
}

KERNEL(write_after_wide_read) {
  __shared__ __align__(16) int tile[64];
  tile[TID] = data[TID];
  __syncthreads();
  int4 four = *(int4*)tile;
  data[TID] = four.x + four.y + four.z + four.w;
  if (TID == 63) tile[one] = 0;  // here
  __syncthreads();
  data[TID] += tile[TID];
}

KERNEL(wide_read_after_write) {
  __shared__ __align__(16) int tile[64];
  tile[TID] = data[TID];
  __syncthreads();
  int4 before = *(int4*)tile;
  __syncthreads();
  if (TID == 0) tile[one] = 0;
  int4 after = *(int4*)tile;  // here
  data[TID] = before.x * after.x + before.y * after.y + before.z * after.z + before.w * after.w;
}

KERNEL(write_after_write) {
  __shared__ int winner;
  winner = TID;  // here
  __syncthreads();
  data[TID] = winner;
}

KERNEL(shuffle_is_no_fence) {
  __shared__ int tile[64];
  tile[TID] = data[TID];
  int other = __shfl_xor_sync(~0u, TID, one);
  data[TID] = tile[other];  // here
}

KERNEL(half_warp_fence) {
  __shared__ int tile[64];
  tile[TID] = data[TID];
  __syncwarp(TID % 32 < 16 ? 0xffffu : 0xffff0000u);
  data[TID] = tile[TID ^ 16 * one];  // here
}

KERNEL(atomic_against_plain) {
  __shared__ int total;
  if (TID == 0) total = 0;
  atomicAdd(&total, data[TID]);  // here
  __syncthreads();
  data[TID] = total;
}

__device__ __forceinline__ void copy_async(int* to, const int* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;\ncp.async.commit_group;" ::"r"(
                   (unsigned)__cvta_generic_to_shared(to)),
               "l"(from)
               : "memory");
}

KERNEL(copy_not_awaited) {
  __shared__ int stages[2][64];
  copy_async(&stages[0][TID], data + TID);
  copy_async(&stages[1][TID], data + TID);
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  data[TID] = stages[one][TID];  // here
}

KERNEL(copy_awaited_without_barrier) {
  __shared__ int tile[64];
  copy_async(&tile[TID], data + TID);
  asm volatile("cp.async.wait_all;" ::: "memory");
  data[TID] = tile[TID / 2];  // here
}

KERNEL(barrier_in_branch) {
  if (TID < 32 * one) {
    __syncthreads();  // here
  }
  data[TID] = 1;
}

KERNEL(two_barriers) {
  if (TID < 16 * one) {
    data[TID] = 1;
    asm volatile("bar.sync 0; // one" ::: "memory");  // here
  } else {
    asm volatile("bar.sync 0; // another" ::: "memory");
    data[TID] = 2;
  }
}

KERNEL(shuffle_against_barrier) {
  if (TID < 16 * one) {
    data[TID] = __shfl_sync(~0u, data[TID], 20);  // here
  }
  __syncthreads();
}

KERNEL(shuffle_from_exited) {
  if (TID >= 48 * one) return;
  data[TID] = __shfl_down_sync(~0u, data[TID], 8);  // here
}

KERNEL(mask_without_self) {
  data[TID] = __ballot_sync(~0u << one, data[TID]);  // here
}

#define LOAD_MATRIX(word, row) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(row))

KERNEL(partial_ldmatrix) {
  __shared__ __align__(16) int tile[64];
  tile[TID] = data[TID];
  __syncthreads();
  if (TID >= 16 * one) return;
  unsigned row = __cvta_generic_to_shared(tile + TID % 8 * 4), word;
  LOAD_MATRIX(word, row);  // here
  data[TID] = word;
}

KERNEL(failed_assert) {
  assert(TID != 37 * one);  // here
}

KERNEL(trap) {
  if (TID == 5 * one) __trap();  // here
}

// Correct in itself: the tests give it freed or unwritten memory.
KERNEL(increment) {
  data[TID] += one;  // here
}
