// Has a bug for the simulator to find: the test should be `i < count`.
extern "C" __global__ void scale(float* x, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= count) x[i] *= factor;
}
