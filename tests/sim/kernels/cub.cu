// CUB's block algorithms: code that was written with no thought of this simulator.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

constexpr int THREADS = 96, ITEMS = 4;

template <class T>
struct Items {
  T own[ITEMS];
  __device__ explicit Items(const T* all) {
    for (int i = 0; i < ITEMS; i++) own[i] = all[(blockIdx.x * THREADS + threadIdx.x) * ITEMS + i];
  }
  __device__ void store(T* all) const {
    for (int i = 0; i < ITEMS; i++) all[(blockIdx.x * THREADS + threadIdx.x) * ITEMS + i] = own[i];
  }
};

template <class T, cub::BlockReduceAlgorithm ALGORITHM>
__device__ void reduce(const T* values, T* sums) {
  using Reduce = cub::BlockReduce<T, THREADS, ALGORITHM>;
  __shared__ typename Reduce::TempStorage storage;
  Items<T> items(values);
  T sum = Reduce(storage).Sum(items.own);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

template <class T, cub::BlockScanAlgorithm ALGORITHM>
__device__ void scan(T* values) {
  using Scan = cub::BlockScan<T, THREADS, ALGORITHM>;
  __shared__ typename Scan::TempStorage storage;
  Items<T> items(values);
  Scan(storage).InclusiveSum(items.own, items.own);
  items.store(values);
}

extern "C" {
__global__ void reduce_warps(const int* values, int* sums) {
  reduce<int, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(values, sums);
}
__global__ void reduce_floats(const float* values, float* sums) {
  reduce<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(values, sums);
}
__global__ void reduce_raking(const double* values, double* sums) {
  reduce<double, cub::BLOCK_REDUCE_RAKING>(values, sums);
}
__global__ void scan_warps(long long* values) {
  scan<long long, cub::BLOCK_SCAN_WARP_SCANS>(values);
}
__global__ void scan_raking(float* values) { scan<float, cub::BLOCK_SCAN_RAKING>(values); }

__global__ void sort_pairs(float* keys, int* values) {
  using Sort = cub::BlockRadixSort<float, THREADS, ITEMS, int>;
  __shared__ Sort::TempStorage storage;
  Items<float> own_keys(keys);
  Items<int> own_values(values);
  Sort(storage).Sort(own_keys.own, own_values.own);
  own_keys.store(keys);
  own_values.store(values);
}
}
