// A warp's running attention for OCTETS times eight queries, on tensor cores.
//
// Queries are the columns of both MMAs, and keys and values their rows, as pages store them. So
// neither is converted or moved between lanes. A lane keeps queries 2 * (l % 4) and the next.
#pragma once

#include "attention.cuh"
#include "tensor_cores.cuh"

template <int OCTETS>
struct Softmax {
  static constexpr int TILES = WIDTH / 16;
  unsigned queries[OCTETS][2 * TILES];
  // `totals` is the lane's own share, until `total` adds them up.
  float tops[OCTETS][2], totals[OCTETS][2] = {}, sums[TILES][OCTETS][4] = {};

  // `query(i)` is the address of query i.
  template <typename Query>
  __device__ Softmax(const AttentionArgs& a, Query query) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int n = 0; n < OCTETS; n++) {
      tops[n][0] = tops[n][1] = -INFINITY;
      const float* from = query(8 * n + lane / 4);
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) {
        int dim = 8 * i + lane % 4 * 2;
        float2 q = dim < a.cache.head_size ? *(const float2*)(from + dim) : float2{};
        queries[n][i] = narrow_pair<F16>({q.x * query_scale(a), q.y * query_scale(a)});
      }
    }
  }

  // `tile(page, i)` gives the lane's fragments: TILES of keys, then as many of values. On an
  // `edge`, `sees(octet, c, key)` says which of the keys count for the lane's query c.
  template <int PAGES, typename Tile, typename Sees>
  __device__ void add(Tile tile, bool edge, Sees sees) {
    float scores[OCTETS][PAGES][4] = {};
#pragma unroll
    for (int i = 0; i < TILES * PAGES; i++) {
      uint4 keys = tile(i % PAGES, i / PAGES);
#pragma unroll
      for (int n = 0; n < OCTETS; n++) {
        multiply_add<F16>(keys, queries[n] + i / PAGES * 2, scores[n][i % PAGES]);
      }
    }
    if (edge) {
#pragma unroll
      for (int i = 0; i < OCTETS * PAGES * 4; i++) {
        int n = i / (PAGES * 4), at = i % (PAGES * 4), key = at / 2 * 8 + threadIdx.x % 32 / 4;
        if (!sees(n, at % 2, key)) scores[n][at / 4][at % 4] = -INFINITY;
      }
    }
#pragma unroll
    for (int column = 0; column < 2 * OCTETS; column++) {
      int n = column / 2, c = column % 2;
      float top = tops[n][c];
#pragma unroll
      for (int i = 0; i < 2 * PAGES; i++) top = fmaxf(top, scores[n][i / 2][i % 2 * 2 + c]);
      top = column_max(top);
      float shift = shift_for(top), kept = power_of_two(tops[n][c] - shift);
      tops[n][c] = top, totals[n][c] *= kept;
#pragma unroll
      for (int i = 0; i < 2 * PAGES; i++) {
        float& score = scores[n][i / 2][i % 2 * 2 + c];
        totals[n][c] += score = power_of_two(score - shift);
      }
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) sums[i / 2][n][i % 2 * 2 + c] *= kept;
    }
#pragma unroll
    for (int page = 0; page < PAGES; page++) {
      unsigned weights[OCTETS][2];
#pragma unroll
      for (int i = 0; i < 2 * OCTETS; i++) {
        const float* pair = scores[i / 2][page] + i % 2 * 2;
        weights[i / 2][i % 2] = transpose(narrow_pair<F16>({pair[0], pair[1]}));
      }
#pragma unroll
      for (int d = 0; d < TILES; d++) {
        uint4 values = tile(page, TILES + d);
#pragma unroll
        for (int n = 0; n < OCTETS; n++) multiply_add<F16>(values, weights[n], sums[d][n]);
      }
    }
  }

  // Leaves each of the first `count` queries in a Part.
  __device__ void store(Part* parts, int count) const {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int column = 0; column < 2 * OCTETS; column++) {
      int n = column / 2, c = column % 2, query = 8 * n + lane % 4 * 2 + c;
      float total = column_sum(totals[n][c]);
      if (query >= count) continue;
      if (lane < 4) parts[query].top = tops[n][c], parts[query].total = total;
#pragma unroll
      for (int i = 0; i < 2 * TILES; i++) {
        parts[query].sums[8 * i + lane / 4] = sums[i / 2][n][i % 2 * 2 + c];
      }
    }
  }
};
