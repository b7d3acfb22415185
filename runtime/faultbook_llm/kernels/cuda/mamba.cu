// Mamba-2, whose heads have keys of KEY numbers and values of VALUE.
#include "scan.cuh"

KERNEL(64) mamba(const MambaArgs a) {
  take_turn();
  int head = blockIdx.y;
  float skip = a.skip[head];
  auto gates = [&](int token) {
    float step = mamba_step(&a, token, head);
    return float2{decay_of(&a.scan, head, step), step};
  };
  scan(a.scan, gates, [&](Share& held, Share& q, Share& k, float value, float decay, float step) {
    held.write(decay, value * step, k);
    return fmaf(value, skip, held.dot(q));
  });
}

// Gates the result and normalizes it, in place. blockIdx.x is the token, and blockIdx.y its heads
// that share their keys. A thread takes four columns at a time.
KERNEL(512) gated_norm(const MambaArgs args) {
  take_turn();
  const Scan& a = args.scan;
  size_t token = blockIdx.x;
  int cols = a.value_heads / a.key_heads * VALUE, end = (blockIdx.y + 1) * cols;
  int first = blockIdx.y * cols + 4 * threadIdx.x;
  float *out = a.out + token * a.value_heads * VALUE, y[4], squares = 0;
  bool real = a.state.sequences[token] >= 0;
  auto gated = [&](int col) {
    if (col >= end || !real) return 0.0f;
    float gate = a.gates[token * a.gates_stride + col];
    return out[col] * gate * logistic(gate);
  };
  for (int col = first; col < end; col += 4 * blockDim.x) {
#pragma unroll
    for (int i = 0; i < 4; i++) y[i] = gated(col + i), squares = fmaf(y[i], y[i], squares);
  }
  float norm = inverse_rms(block_sum(squares), cols, a.epsilon);
  for (int col = first; col < end; col += 4 * blockDim.x) {
#pragma unroll
    for (int i = 0; i < 4; i++) y[i] = gated(col + i) * norm * a.norm[min(col + i, end - 1)];
    store_floats(out + col, min(4, end - col), y);
    store_operand(a.next, token, col, min(4, end - col), y);
  }
}
