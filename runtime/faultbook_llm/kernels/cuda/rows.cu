// Element-wise work on rows of activations. blockIdx.x is the row.
#include "operand.cuh"

KERNEL(128) rms_norm(const RmsNormArgs a) {
  take_turn();
  size_t first = (size_t)blockIdx.x * a.cols;
  float squares = 0;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    squares = fmaf(a.x[first + i], a.x[first + i], squares);
  }
  float norm = inverse_rms(block_sum(squares), a.cols, a.epsilon);
  for (int base = 0; base < a.cols; base += 4 * blockDim.x) {
    store_four(a.out, a.next, blockIdx.x, a.cols, base + 4 * threadIdx.x, [&](int i) {
      float y = a.x[first + i] * norm * a.weight[i] + (a.accumulate ? a.out[first + i] : 0.0f);
      return a.scale ? y * *a.scale : y;
    });
  }
}

KERNEL(128) layer_norm(const LayerNormArgs a) {
  take_turn();
  const float* x = a.x + (size_t)blockIdx.x * a.cols;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) sum += x[i];
  float mean = block_sum(sum) / a.cols;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
  float norm = inverse_rms(block_sum(squares), a.cols, a.epsilon);
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    a.out[(size_t)blockIdx.x * a.cols + i] = (x[i] - mean) * norm * a.weight[i] + a.bias[i];
  }
}

KERNEL(128) pool(const PoolArgs a) {
  int first = a.spans[2 * blockIdx.x], end = a.spans[2 * blockIdx.x + 1];
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    float sum = 0;
#pragma unroll 8
    for (int row = first; row < end; row++) sum += a.x[(size_t)row * a.cols + i];
    a.out[(size_t)blockIdx.x * a.cols + i] = sum / max(end - first, 1);
  }
}

// A thread takes four columns.
KERNEL(128) multiply(const MultiplyArgs a) {
  take_turn();
  size_t row = blockIdx.x;
  const float* by = a.by + (a.rows ? a.rows[row] : row) * a.by_stride;
  store_four(a.x, a.next, row, a.cols, 4 * (blockIdx.y * blockDim.x + threadIdx.x),
             [&](int i) { return a.x[row * a.cols + i] * by[i]; });
}

KERNEL(128) soft_cap(const SoftCapArgs a) {
  take_turn();
  int first = blockIdx.x * CAST_ROW, count = min(CAST_ROW, a.count - first);
  for (int i = first + threadIdx.x; i < first + count; i += blockDim.x) {
    // Adding zero times x keeps an overflow from being capped, and so hidden.
    a.x[i] = a.cap * tanhf(a.x[i] / a.cap) + 0 * a.x[i];
  }
}

// For rows whose maker did not write the operand itself. A thread takes four columns.
KERNEL(128) narrow_rows(const NarrowRowsArgs a) {
  take_turn();
  int cols = a.out.cols, col = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
  const float* x = a.x + (size_t)blockIdx.x * cols;
  store_four(nullptr, a.out, blockIdx.x, cols, col, [&](int i) { return x[i]; });
}

#if __CUDA_ARCH__ >= 800
// float16 has too little range for a model's activations. So a block scales its row by a power of
// two, until the largest value is near 2^14, and leaves the product a factor that undoes that.
KERNEL(256) scale_rows(const ScaleRowsArgs a) {
  take_turn();
  const Operand& o = a.out;
  const float* x = a.x + (size_t)blockIdx.x * o.cols;
  auto weighted = [&](int i) { return i >= o.cols ? 0 : o.weight ? x[i] * o.weight[i] : x[i]; };
  float squares = 0, top = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < o.cols; i += blockDim.x) {
    squares = fmaf(x[i], x[i], squares), top = fmaxf(top, fabsf(weighted(i)));
  }
  int exponent = max(__float_as_int(block_best({top, 0}).value) >> 23, 15) - 14;
  float up = __int_as_float(254 - exponent << 23), down = __int_as_float(exponent << 23);
  if (o.weight) down *= inverse_rms(block_sum(squares), o.cols, o.epsilon);
  if (threadIdx.x == 0) o.factors[blockIdx.x] = down;
  unsigned* out = (unsigned*)o.data + (size_t)blockIdx.x * o.stride / 2;
#pragma unroll 4
  for (int i = threadIdx.x; i < o.stride / 2; i += blockDim.x) {
    out[i] = narrow_pair<F16>({weighted(2 * i) * up, weighted(2 * i + 1) * up});
  }
}
#endif

KERNEL(128) gather(const GatherArgs a) {
  take_turn();
  const float* x = a.x + (size_t)a.rows[blockIdx.x] * a.cols;
  for (int i = threadIdx.x; i < a.cols; i += blockDim.x) {
    a.out[(size_t)blockIdx.x * a.cols + i] = x[i];
  }
}

KERNEL(128) cast(const CastArgs a) {
  int first = blockIdx.x * CAST_ROW, count = min(CAST_ROW, a.count - first);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const unsigned short* bits = (const unsigned short*)a.source + first + i;
    float value = a.type == F32   ? ((const float*)a.source)[first + i]
                  : a.type == F16 ? widen_f16(*bits)
                                  : widen_pair<BF16>(*bits).x;
    a.out[first + i] = value + a.offset;
  }
}
