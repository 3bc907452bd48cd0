// CUB's primitives for a block, each with the algorithms that it offers.
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "../corpus.h"

constexpr int THREADS = 256, ITEMS = 8, TILE = THREADS * ITEMS;

template <typename T>
__device__ void load(const T *in, T (&items)[ITEMS]) {
  cub::LoadDirectStriped<THREADS>(threadIdx.x, in + blockIdx.x * TILE, items);
}

template <typename T>
__device__ void store(void *out, T (&items)[ITEMS]) {
  cub::StoreDirectStriped<THREADS>(threadIdx.x, static_cast<T *>(out) + blockIdx.x * TILE, items);
}

template <cub::BlockLoadAlgorithm LOAD, cub::BlockStoreAlgorithm STORE>
__global__ void scale_tile(const float *in, float *out) {
  float items[ITEMS];
  cub::BlockLoad<float, THREADS, ITEMS, LOAD>().Load(in + blockIdx.x * TILE, items);
  for (float &item : items) item *= 3;
  cub::BlockStore<float, THREADS, ITEMS, STORE>().Store(out + blockIdx.x * TILE, items);
}

PROGRAM(block_load, TUNING, EVEN) {
  using namespace cub;
  for (int n : {2 * M, 32 * M}) {
    measure("direct", n, scale_tile<BLOCK_LOAD_DIRECT, BLOCK_STORE_DIRECT>, n / TILE, THREADS, on.x, on.out);
    measure("vectorised", n, scale_tile<BLOCK_LOAD_VECTORIZE, BLOCK_STORE_VECTORIZE>, n / TILE, THREADS, on.x, on.out);
    measure("transposed", n, scale_tile<BLOCK_LOAD_TRANSPOSE, BLOCK_STORE_TRANSPOSE>, n / TILE, THREADS, on.x, on.out);
  }
}

template <cub::BlockHistogramAlgorithm ALGORITHM>
__global__ void count_tile(const unsigned *in, float *out) {
  __shared__ unsigned bins[THREADS];
  unsigned items[ITEMS];
  unsigned char bytes[ITEMS];
  load(in, items);
  for (int i = 0; i < ITEMS; i++) bytes[i] = items[i];
  cub::BlockHistogram<unsigned char, THREADS, ITEMS, THREADS, ALGORITHM>().Histogram(bytes, bins);
  __syncthreads();
  out[thread()] = bins[threadIdx.x];
}

PROGRAM(block_histogram, TUNING, EVEN) {
  for (int n : {M, 16 * M}) {
    measure("sorting", n, count_tile<cub::BLOCK_HISTO_SORT>, n / TILE, THREADS, on.random, on.out);
    measure("atomic", n, count_tile<cub::BLOCK_HISTO_ATOMIC>, n / TILE, THREADS, on.random, on.out);
  }
}

template <int RADIX_BITS>
__global__ void radix_sort_tile(const unsigned *in, float *out) {
  unsigned items[ITEMS];
  load(in, items);
  cub::BlockRadixSort<unsigned, THREADS, ITEMS, cub::NullType, RADIX_BITS>().SortBlockedToStriped(items);
  store(out, items);
}

__global__ void merge_sort_tile(const unsigned *in, float *out) {
  unsigned items[ITEMS];
  load(in, items);
  cub::BlockMergeSort<unsigned, THREADS, ITEMS>().Sort(items, cuda::std::less<>());
  store(out, items);
}

PROGRAM(block_sorts, HELD_OUT, EVEN) {
  for (int n : {M, 16 * M}) {
    measure("two_bits", n, radix_sort_tile<2>, n / TILE, THREADS, on.random, on.out);
    measure("four_bits", n, radix_sort_tile<4>, n / TILE, THREADS, on.random, on.out);
    measure("merging", n, merge_sort_tile, n / TILE, THREADS, on.random, on.out);
  }
}

// Several rounds, so that the scan counts for more than the memory around it.
template <cub::BlockScanAlgorithm ALGORITHM>
__global__ void scan_tile(const unsigned *in, float *out) {
  using Scan = cub::BlockScan<unsigned, THREADS, ALGORITHM>;
  __shared__ typename Scan::TempStorage storage;
  unsigned items[ITEMS];
  load(in, items);
  for (int round = 0; round < 16; round++) {
    Scan(storage).InclusiveSum(items, items);
    __syncthreads();
  }
  store(out, items);
}

PROGRAM(block_scan, TUNING, EVEN) {
  for (int n : {M, 16 * M}) {
    measure("raking", n, scan_tile<cub::BLOCK_SCAN_RAKING>, n / TILE, THREADS, on.random, on.out);
    measure("warp_scans", n, scan_tile<cub::BLOCK_SCAN_WARP_SCANS>, n / TILE, THREADS, on.random, on.out);
  }
}

template <cub::BlockReduceAlgorithm ALGORITHM>
__global__ void sum_block(const float *in, float *out) {
  const float sum = cub::BlockReduce<float, THREADS, ALGORITHM>().Sum(in[thread()]);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

PROGRAM(block_reduce, TUNING, EVEN) {
  for (int n : {2 * M, 32 * M}) {
    measure("raking", n, sum_block<cub::BLOCK_REDUCE_RAKING>, n / THREADS, THREADS, on.x, on.out);
    measure("warps", n, sum_block<cub::BLOCK_REDUCE_WARP_REDUCTIONS>, n / THREADS, THREADS, on.x, on.out);
  }
}
