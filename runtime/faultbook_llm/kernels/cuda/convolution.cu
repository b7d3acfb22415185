// The short causal convolution of every recurrent block.
#include "operand.cuh"
#include "recurrent.h"

// blockIdx.x is the token, and a thread takes four channels.
KERNEL(128) convolve(const ConvolveArgs a) {
  take_turn();
  size_t token = blockIdx.x, row = token * a.x_stride;
  int c = 4 * (blockIdx.y * blockDim.x + threadIdx.x), count = min(4, a.channels - c);
  // A step's padding gives zeros.
  bool real = a.state.sequences[token] >= 0;
  if (real && c == 0 && !(fabsf(a.x[row]) < INFINITY)) blame(&a.watch, token);
  float sums[4] = {};
  for (int tap = 0; real && tap < a.taps; tap++) {
    Input in = earlier_input(&a, token, a.taps - 1 - tap);
    float *kept = kept_input(&a, token, tap), x[4] = {};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (i >= count || !in.x) continue;
      x[i] = in.by ? in.x[c + i] * in.by[c + i] : in.x[c + i];
      sums[i] = fmaf(x[i], a.weight[(size_t)(c + i) * a.taps + tap], sums[i]);
    }
    if (kept) store_floats(kept + c, count, x);
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count || !real) continue;
    if (a.bias) sums[i] += a.bias[c + i];
    sums[i] *= a.gate ? a.gate[row + c + i] : logistic(sums[i]);
  }
  store_floats(a.out + token * a.channels + c, count, sums);
  store_operand(a.next, token, c, count, sums);
}
