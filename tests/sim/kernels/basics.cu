// Small kernels for the tests of the driver.

extern "C" __global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

extern "C" __global__ void multiply(int* values, int factor) { values[threadIdx.x] *= factor; }

extern "C" __global__ void store(int* at, int value) { *at = value; }

extern "C" __global__ void __launch_bounds__(64) bounded() {}

extern "C" __global__ void take_tickets(int* next, int* tickets) {
  tickets[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(next, 1);
}

extern "C" __global__ void spin(volatile int* flag) {
  while (!*flag) {
  }
}

extern "C" __global__ void reverse(int* values) {
  __shared__ int fixed[256];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  dynamic[blockDim.x - 1 - threadIdx.x] = fixed[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = dynamic[threadIdx.x];
}

// Keeps about a hundred values in registers.
extern "C" __global__ void hungry(float* values, int rounds) {
  float held[100];
#pragma unroll
  for (int i = 0; i < 100; i++) held[i] = values[i];
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int i = 0; i < 100; i++) held[i] *= held[(i + 1) % 100];
  }
#pragma unroll
  for (int i = 0; i < 100; i++) values[i] = held[i];
}
