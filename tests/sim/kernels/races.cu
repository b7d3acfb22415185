// Races in global memory. Each kernel is correct when `planted` is 0. With another value it lacks
// one thing that it needs, and the two lines to be reported end with "first" and "second".
// Each runs as 4 blocks of 64 threads, on 512 ints that are zero.

#define KERNEL(name) extern "C" __global__ void name(int* data, unsigned* flag, int planted)
#define TID ((int)threadIdx.x)
#define BID ((int)blockIdx.x)
#define OWN (BID * 64 + TID)

KERNEL(last_block_merges) {
  __shared__ bool last;
  data[OWN] = OWN;  // first
  if (planted != 1 && planted < 4) __threadfence();
  if (planted == 4) __threadfence_block();
  if (planted == 5) asm volatile("fence.acq_rel.gpu;" ::: "memory");
  if (planted != 2) __syncthreads();
  if (TID == 0) last = atomicInc(flag, 3) == 3;
  __syncthreads();
  if (planted != 3) __threadfence();
  if (last) data[256 + TID] = __ldcg(data + TID * 4 + 1) + 1;  // second
}

// As cooperative groups do it: one thread fences for its block.
KERNEL(one_thread_fences) {
  __shared__ bool last;
  data[OWN] = OWN;  // first
  if (planted != 1) __syncthreads();
  if (TID == 0) {
    if (planted != 2) __threadfence();
    last = atomicInc(flag, 3) == 3;
    if (planted != 3) __threadfence();
  }
  __syncthreads();
  if (last) data[256 + TID] = data[TID * 4 + 1] + 1;  // second
}

KERNEL(last_block_reads_a_total) {
  if (TID) return;
  atomicAdd(data, 1);  // first
  if (planted != 1) __threadfence();
  if (atomicInc(flag, 3) != 3) return;
  __threadfence();
  data[1] = data[0];  // second
}

KERNEL(add) {
  if (TID) return;
  if (planted) {
    data[0] += BID + 1;  // first, second
  } else {
    atomicAdd(data, BID + 1);
  }
}

KERNEL(store) {
  if (TID == 0) data[0] = 7 + BID * planted;  // first, second
}

KERNEL(neighbouring_bytes) {
  ((char*)data)[planted ? TID : TID * 4 + BID] = BID;  // first, second
}

KERNEL(wide_over_narrow) {
  if (OWN == 0) ((short*)data)[8 - planted] = 1;  // first
  if (OWN != 64) return;
  int4 four = *(int4*)data;  // second
  data[100] = four.x + four.y + four.z + four.w;
}

KERNEL(write_after_many_reads) {
  data[1 + OWN] = data[0];  // first
  __syncthreads();
  if (OWN == 255) data[planted ? 0 : 300] = 1;  // second
}

KERNEL(within_a_block) {
  data[OWN] = OWN;  // first
  if (planted == 0) __syncthreads();
  if (planted == 1) __syncwarp();
  data[256 + OWN] = data[BID * 64 + TID % 32];  // second
}

KERNEL(counter_cleared_too_late) {
  if (OWN == 0) data[1 - planted] = 0;  // first
  if (TID == 0) atomicAdd(data, 1);     // second
}

KERNEL(atomic_scope) {
  atomicAdd_block(data + (planted ? 0 : BID), 1);  // first, second
}

#define STORE(how) asm volatile("st." how ".u32 [%0], %1;" ::"l"(flag), "r"(BID + 1) : "memory")
#define LOAD(how) asm volatile("ld." how ".u32 %0, [%1];" : "=r"(turn) : "l"(flag) : "memory")

// Each block waits for the one before, and the last reads what the first wrote.
KERNEL(release_and_acquire) {
  if (TID) return;
  for (unsigned turn = ~0u; turn != BID;) {
    if (planted == 1) LOAD("relaxed.gpu");
    if (planted != 1) LOAD("acquire.gpu");
  }
  if (BID == 0) data[0] = 5;        // first
  if (BID == 3) data[1] = data[0];  // second
  if (planted == 2) STORE("relaxed.gpu");
  if (planted != 2) STORE("release.gpu");
}

KERNEL(lock) {
  while (atomicCAS(flag, 0, 1)) {
  }
  if (planted != 1) __threadfence();
  data[0] += 1;  // first, second
  if (planted != 2) __threadfence();
  atomicExch(flag, 0);
}

KERNEL(another_flag) {
  if (OWN == 0) {
    data[0] = 5;  // first
    __threadfence();
    atomicExch(flag + planted, 1);
  }
  if (OWN != 64) return;
  while (atomicAdd(flag, 0) + planted == 0) {
  }
  __threadfence();
  data[1] = data[0];  // second
}

KERNEL(produce) {
  data[OWN] = OWN;  // first
}

KERNEL(consume) {
  data[256 + OWN] = data[255 - OWN];  // second
}

KERNEL(wait_for_a_later_block) {
  if (OWN == 64) atomicExch(flag, 1);
  while (OWN == 0 && !atomicAdd(flag, 0)) {
  }
}
