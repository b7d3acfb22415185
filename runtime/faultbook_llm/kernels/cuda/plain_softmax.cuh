// The same as softmax.cuh for HEADS queries and one page at a time, without tensor cores. A lane
// multiplies the fragments that it loaded, and the four lanes of a row add up their sums.
#pragma once

#include "attention.cuh"

template <int>
struct Softmax {
  static constexpr int TILES = WIDTH / 16;
  const float (*queries)[WIDTH];
  float tops[HEADS], totals[HEADS] = {}, sums[HEADS][2 * TILES] = {};

  template <typename Query>
  __device__ Softmax(const AttentionArgs& a, Query query) {
    __shared__ __align__(16) float staged[HEADS][WIDTH];
    for (int i = threadIdx.x; i < HEADS * WIDTH; i += THREADS) {
      int h = i / WIDTH, dim = i % WIDTH;
      staged[h][dim] = dim < a.cache.head_size ? query(h)[dim] * query_scale(a) : 0;
    }
    __syncthreads();
    queries = staged;
#pragma unroll
    for (int h = 0; h < HEADS; h++) tops[h] = -INFINITY;
  }

  // Adds a fragment's two rows, each times the lane's pairs `low` and `high`, to two sums.
  INLINE void multiply_add(uint4 rows, float2 low, float2 high, float* out) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      float2 a = widen_pair<F16>(r ? rows.y : rows.x), b = widen_pair<F16>(r ? rows.w : rows.z);
      out[r] = fmaf(b.y, high.y, fmaf(b.x, high.x, fmaf(a.y, low.y, fmaf(a.x, low.x, out[r]))));
    }
  }

  template <int, typename Tile, typename Sees>
  __device__ void add(Tile tile, bool, Sees sees) {
    int lane = threadIdx.x % 32;
    float scores[HEADS][2] = {};
#pragma unroll
    for (int i = 0; i < TILES * HEADS; i++) {
      const volatile float* q = queries[i % HEADS] + i / HEADS * 16 + lane % 4 * 2;
      multiply_add(tile(0, i / HEADS), {q[0], q[1]}, {q[8], q[9]}, scores[i % HEADS]);
    }
    float2 weights[HEADS][2];
#pragma unroll
    for (int h = 0; h < HEADS; h++) {
#pragma unroll
      for (int r = 0; r < 2; r++) {
        float score = warp_sum<4>(scores[h][r]);
        scores[h][r] = sees(0, 0, lane / 4 + 8 * r) ? score : -INFINITY;
      }
      float top = column_max(fmaxf(tops[h], fmaxf(scores[h][0], scores[h][1])));
      float shift = shift_for(top), kept = power_of_two(tops[h] - shift);
      tops[h] = top, totals[h] *= kept;
#pragma unroll
      for (int r = 0; r < 2; r++) {
        float weight = power_of_two(scores[h][r] - shift);
        totals[h] += weight;
        weights[h][r] = {__shfl_sync(ALL_LANES, weight, lane % 4 * 8),
                         __shfl_sync(ALL_LANES, weight, lane % 4 * 8 + 4)};
      }
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) sums[h][i] *= kept;
    }
#pragma unroll
    for (int i = 0; i < TILES * HEADS; i++) {
      int d = i / HEADS, h = i % HEADS;
      multiply_add(tile(0, TILES + d), weights[h][0], weights[h][1], sums[h] + 2 * d);
    }
  }

  __device__ void store(Part* parts, int) const {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int h = 0; h < HEADS; h++) {
      float total = column_sum(totals[h]);
      if (lane == 0) parts[h].top = tops[h], parts[h].total = total;
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) {
        float sum = warp_sum<4>(sums[h][i]);
        if (lane % 4 == 0) parts[h].sums[8 * i + lane / 4] = sum;
      }
    }
  }
};
