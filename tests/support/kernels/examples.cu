extern "C" __global__ void scale(float* x, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factor;
}

extern "C" __global__ void poke(float* x, long long index) { x[index] = 1; }

extern "C" __global__ void poke_bytes(char* x, int offset) { *(float*)(x + offset) = 1; }

extern "C" __global__ void meet(unsigned mask) { __syncwarp(mask); }

extern "C" __global__ void insist(int value) { assert(value == 1); }

extern "C" __global__ __launch_bounds__(64) void reverse(float* x) {
  extern __shared__ float staged[];
  __shared__ float first[16];
  staged[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x < 16) first[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  int from = blockDim.x - 1 - threadIdx.x;
  x[threadIdx.x] = from < 16 ? first[from] : staged[from];
}

// Keeps a hundred values alive at once, so a full block needs more registers than there are.
extern "C" __global__ void hoard(volatile float* x) {
  float values[100];
#pragma unroll
  for (int i = 0; i < 100; i++) values[i] = x[i];
#pragma unroll
  for (int i = 0; i < 100; i++) x[i] = values[99 - i];
}

__global__ void mangled(float* x) { x[0] = 0; }
