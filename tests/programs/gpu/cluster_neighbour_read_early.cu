// flags: -arch=sm_90
// Each block of a cluster reads what its neighbour has put in shared memory, after a barrier of the block alone.
#include <cooperative_groups.h>

#include <cstdio>

constexpr int THREADS = 64, BLOCKS = 4;

__global__ void __cluster_dims__(2) swap(int *out) {
  __shared__ int values[THREADS];
  auto cluster = cooperative_groups::this_cluster();
  const int *theirs = cluster.map_shared_rank(values, cluster.block_rank() ^ 1);
  values[threadIdx.x] = -1;
  cluster.sync();
  values[threadIdx.x] = blockIdx.x;
#ifdef FIXED
  cluster.sync();
#else
  __syncthreads();
#endif
  out[blockIdx.x * THREADS + threadIdx.x] = theirs[threadIdx.x]; // BUG: shared-race
  cluster.sync();
}

int main() {
  int *out, first = 0;
  cudaMalloc(&out, BLOCKS * THREADS * sizeof(int));
  swap<<<BLOCKS, THREADS>>>(out);
  cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
  cudaFree(out);
  std::puts(first == 1 ? "ok" : "wrong");
}
