// Clusters, mbarriers, asynchronous copies and tensor cores.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cuda/ptx>

#include "scenario.h"

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

__global__ void __cluster_dims__(2) swap_tiles(int *out, bool syncs) {
  __shared__ int tile[64];
  cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  tile[threadIdx.x] = blockIdx.x;  // BUG(cluster_sync): shared-race
  syncs ? cluster.sync() : __syncthreads();
  out[blockIdx.x * 64 + threadIdx.x] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}
SCENARIO(cluster_sync) { swap_tiles<<<4, 64>>>(blank(256), !broken); }

__device__ void wait_for_phase(uint64_t *barrier, int phase) {
  while (!ptx::mbarrier_try_wait_parity(barrier, phase & 1)) {}
}

// One thread streams tiles in; `full` says that a tile has come, and `empty` that all have read it.
__global__ void stream_tiles(const int *in, int *out, int bytes, bool waits_full, bool waits_empty) {
  __shared__ alignas(128) int tile[64];
  __shared__ uint64_t full, empty;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1), ptx::mbarrier_init(&empty, 64);
  __syncthreads();
  int sum = 0;
  for (int step = 0; step < 3; ++step) {
    if (threadIdx.x == 0) {
      if (step > 0 && waits_empty) wait_for_phase(&empty, step - 1);
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full, uint32_t(bytes));
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in + 64 * step, bytes, &full);  // BUG(bulk_overrun): out-of-bounds
    }
    if (waits_full) wait_for_phase(&full, step);
    if (!waits_full) __syncthreads();
    sum += tile[63 - threadIdx.x];  // BUG(bulk_not_awaited): shared-race BUG(tile_reused): shared-race
    if (!waits_full) wait_for_phase(&full, step);
    if (!waits_empty) __barrier_sync(1);
    if (!waits_empty) sum += static_cast<volatile int *>(tile)[threadIdx.x];  // BUG(tile_reused): shared-race
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive(&empty);
  }
  out[threadIdx.x] = sum;
}
SCENARIO(bulk_not_awaited) { stream_tiles<<<1, 64>>>(zeros(192), blank(64), 256, !broken, true); }
SCENARIO(tile_reused) { stream_tiles<<<1, 64>>>(zeros(192), blank(64), 256, true, !broken); }
SCENARIO(bulk_overrun) { stream_tiles<<<1, 64>>>(zeros(192 - broken), blank(64), 256, true, true); }

__global__ void store_tile(int *out, bool waits) {
  __shared__ alignas(128) int tile[32];
  tile[threadIdx.x] = 1;
  ptx::fence_proxy_async();
  __syncthreads();
  if (threadIdx.x == 0) {
    ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile, sizeof tile);
    ptx::cp_async_bulk_commit_group();
    if (waits) ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  }
  __syncthreads();
  static_cast<volatile int *>(tile)[threadIdx.x] = 2;  // BUG(bulk_source_reused): shared-race
}
SCENARIO(bulk_source_reused) { store_tile<<<1, 32>>>(blank(32), !broken); }

__global__ void two_stages(const int *in, int *out, int stage) {
  __shared__ int tiles[2][32];
  for (int i = 0; i < 2; ++i) {
    __pipeline_memcpy_async(&tiles[i][threadIdx.x], &in[32 * i + threadIdx.x], 4);  // BUG(copied_garbage): uninitialized-read
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  out[threadIdx.x] = tiles[stage][threadIdx.x] + 1;  // BUG(later_group): shared-race
  __pipeline_wait_prior(0);
}
SCENARIO(later_group) { two_stages<<<1, 32>>>(zeros(64), blank(32), broken); }
SCENARIO(copied_garbage) { two_stages<<<1, 32>>>(broken ? blank(64) : zeros(64), blank(32), 0); }

__global__ void square_tile(const half *in, float *out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  load_matrix_sync(a, in, 16);
  load_matrix_sync(b, in, 16);
  mma_sync(sums, a, b, sums);
  store_matrix_sync(out, sums, 16, mem_row_major);  // BUG(fragment_overrun): out-of-bounds
  out[threadIdx.x] += 1;
}
SCENARIO(fragment_overrun) { square_tile<<<1, 32>>>(zeros<half>(256), blank<float>(256 - broken)); }
