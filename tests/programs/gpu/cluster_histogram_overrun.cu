// flags: -arch=sm_90
// A histogram whose bins are spread over the shared memory of a cluster. The largest value has no bin.
// REPORT: element 32 of `bins`
#include <cooperative_groups.h>

#include <cstdio>

constexpr int BINS = 32, BLOCKS = 2;

__global__ void __cluster_dims__(BLOCKS) histogram(int largest, int *out) {
  __shared__ int bins[BINS], copy[BINS];
  auto cluster = cooperative_groups::this_cluster();
  bins[threadIdx.x] = 0;
  cluster.sync();
  for (int value = threadIdx.x; value <= largest; value += BINS) {
    atomicAdd(cluster.map_shared_rank(bins, value % BLOCKS) + value / BLOCKS, 1); // BUG: out-of-bounds
  }
  cluster.sync();
  copy[threadIdx.x] = bins[threadIdx.x];
  __syncthreads();
  out[blockIdx.x * BINS + threadIdx.x] = copy[BINS - 1 - threadIdx.x];
}

int main() {
#ifdef FIXED
  const int largest = BLOCKS * BINS - 1;
#else
  const int largest = BLOCKS * BINS;
#endif
  int *out, first = 0;
  cudaMalloc(&out, BLOCKS * BINS * sizeof(int));
  histogram<<<BLOCKS, BINS>>>(largest, out);
  cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
  cudaFree(out);
  std::puts(first == BLOCKS ? "ok" : "wrong");
}
