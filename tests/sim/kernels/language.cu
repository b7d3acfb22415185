// Features of CUDA C++ that have their own forms in PTX.

struct Pair {
  char tag;
  double weights[3];
};

__constant__ float scales[4] = {1, 2.5f, -3};
__device__ int launches = 40;
__device__ const char* names[] = {"zero", "one"};

__noinline__ __device__ Pair twice(Pair pair, const int* index) {
  pair.weights[*index] *= 2;
  return pair;
}

// The same function is given pointers to global, shared and local memory.
extern "C" __global__ void calls(short first, Pair pair, const int* index, double* out) {
  __shared__ int in_shared;
  int in_local = *index + first;
  in_shared = *index + 2 * first;
  pair = twice(twice(twice(twice(pair, index), &in_shared), &in_local), index);
  for (int i = 0; i < 3; i++) out[i] = pair.weights[i] + pair.tag;
}

extern "C" __global__ void index_parameter(const __grid_constant__ Pair pair, double* out) {
  out[threadIdx.x] = pair.weights[2 - threadIdx.x];
}

extern "C" __global__ void variables(float* out) {
  out[threadIdx.x] = scales[threadIdx.x];
  if (threadIdx.x == 0) launches++;
}

extern "C" __global__ void coordinates(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
      1000 * block + 100 * (thread / 32) + lane;
}

extern "C" __global__ void print(int which) {
  printf("%s %5.2f %-3d|%llx %c %*u 100%%\n", names[which], 3.14159, -7, 1ull << 40, 'x', 4, 12u);
}

__noinline__ __device__ int fibonacci(int n) {
  volatile int own[2] = {n - 1, n - 2};
  return n < 2
             ? n
             : fibonacci(own[0]) + fibonacci(own[1]) + __shfl_sync(__activemask(), 0, threadIdx.x);
}

extern "C" __global__ void recursion(int* values) {
  values[threadIdx.x] = fibonacci(values[threadIdx.x]);
}

struct Shape {
  __device__ virtual int area(int side) const = 0;
};
struct Square : Shape {
  __device__ int area(int side) const override { return side * side; }
};
struct Triangle : Shape {
  __device__ int area(int side) const override { return side * side / 2; }
};

__device__ int negate(int x) { return -x; }
__device__ int successor(int x) { return x + 1; }
__device__ int (*steps[])(int) = {negate, successor};

extern "C" __global__ void indirect(int* values) {
  Square square;
  Triangle triangle;
  const Shape* volatile shape = threadIdx.x % 2 ? (Shape*)&triangle : &square;
  values[threadIdx.x] = steps[threadIdx.x / 2 % 2](shape->area(values[threadIdx.x]));
}

extern "C" __global__ void texture(unsigned long long image, float* out) {
  *out = tex2D<float>(image, 0, 0);
}

extern "C" __global__ void unusual() {
  asm volatile("pmevent 1;");
  asm volatile("fence.proxy.alias;");
}
