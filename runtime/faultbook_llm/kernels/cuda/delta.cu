// A gated delta layer, whose heads have keys of KEY numbers and values of VALUE.
#include "scan.cuh"

KERNEL(64) delta_rule(const DeltaRuleArgs a) {
  take_turn();
  int head = blockIdx.y;
  auto gates = [&](size_t token) {
    float decay = decay_of(&a.scan, head, time_step(&a.scan, token, head));
    return float2{decay, logistic(a.betas[token * a.scan.gates_stride + head])};
  };
  scan(a.scan, gates, [](Share& held, Share& q, Share& k, float value, float decay, float beta) {
    float query_norm = inverse_rms(q.dot(q), 1, 1e-6f) * rsqrtf(KEY);
    float key_norm = inverse_rms(k.dot(k), 1, 1e-6f);
    held.write(decay, (value - held.dot(k) * key_norm * decay) * beta * key_norm, k);
    return held.dot(q) * query_norm;
  });
}

// Normalizes and gates the rule's result in place. blockIdx.x is the token, and a warp a head.
KERNEL(128) gated_norm(const DeltaRuleArgs args) {
  take_turn();
  const Scan& a = args.scan;
  size_t token = blockIdx.x;
  int head = blockIdx.y * 4 + threadIdx.x / 32, dim = threadIdx.x % 32 * 4;
  if (head >= a.value_heads) return;
  int col = head * VALUE + dim, count = min(4, VALUE - dim);
  float *out = a.out + token * a.value_heads * VALUE + col, y[4], squares = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    y[i] = i < count && a.state.sequences[token] >= 0 ? out[i] : 0;
    squares = fmaf(y[i], y[i], squares);
  }
  float norm = inverse_rms(warp_sum(squares), VALUE, a.epsilon);
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (i >= count) continue;
    float gate = a.gates[token * a.gates_stride + col + i];
    y[i] *= norm * a.norm[dim + i] * gate * logistic(gate);
  }
  store_floats(out, count, y);
  store_operand(a.next, token, col, count, y);
}
