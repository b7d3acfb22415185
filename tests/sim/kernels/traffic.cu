// Access patterns whose cost can be worked out by hand.

extern "C" __global__ void strided_copy(const float* in, float* out, int stride, int shift) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i * stride + shift];
}

extern "C" __global__ void ragged_sum(const float* in, int count, float* out) {
  float sum = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += 32) sum += in[i];
  out[threadIdx.x] = sum;
}

template <class T>
__device__ void strided_shared(T* out, int stride) {
  __shared__ T tile[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) tile[i] = out[0];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x * stride];
}

extern "C" {
__global__ void shared_1(char* out, int stride) { strided_shared(out, stride); }
__global__ void shared_4(float* out, int stride) { strided_shared(out, stride); }
__global__ void shared_8(double* out, int stride) { strided_shared(out, stride); }
__global__ void shared_16(float4* out, int stride) { strided_shared(out, stride); }
}

// Stages rows by cp.async, `pitch` 16-byte units apart, and reads them by ldmatrix.
extern "C" __global__ void staged_rows(const uint4* in, uint4* out, int pitch) {
  __shared__ uint4 tile[32 * 9];
  unsigned row = __cvta_generic_to_shared(tile + threadIdx.x * pitch);
  uint4 r;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;\ncp.async.wait_all;" ::"r"(row),
               "l"(in + threadIdx.x)
               : "memory");
  __syncthreads();
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(row));
  out[threadIdx.x] = r;
}
