// flags: -std=c++17 -gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_90a,code=compute_90a
// What cp.async, ldmatrix, stmatrix, wmma, wgmma and TMA ask of memory. Only the counts matter, not the values.
#include <mma.h>

#include "../../../../crates/reports/profile/calibration/corpus/own/tensor.h"

using namespace nvcuda::wmma;

__shared__ __align__(1024) unsigned char tile[32768];

template <int BYTES>
__global__ void copies(const char *in, int from_stride, int to_stride) {
  const unsigned to = shared_address(tile) + threadIdx.x * to_stride;
  const char *from = in + threadIdx.x * from_stride;
  if (BYTES == 16) copy_async(to, from);
  else asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(__cvta_generic_to_global(from)));
  commit_copies();
  wait_for_copies<0>();
}

template <int TILES, bool TRANSPOSED = false>
__global__ void load_tiles(unsigned *out, int stride) {
  unsigned row = shared_address(tile) + threadIdx.x * stride, parts[4] = {};
  if (TILES == 4) load_matrices<TRANSPOSED>(parts, row);
  else asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(parts[0]), "=r"(parts[1]) : "r"(row));
  out[threadIdx.x] = parts[0] + parts[1] + parts[2] + parts[3];
}

__global__ void store_tiles(int stride) {
  const unsigned row = shared_address(tile) + threadIdx.x * stride;
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %1, %1, %1};" ::"r"(row), "r"(threadIdx.x) : "memory");
}

// One product, from shared or global memory, into global memory.
template <typename T, typename Sum, typename LayoutA, typename LayoutB, bool SHARED>
__global__ void fragments(const void *in, void *out, int stride) {
  const T *from = (const T *)(SHARED ? tile : in);
  fragment<matrix_a, 16, 16, 16, T, LayoutA> a;
  fragment<matrix_b, 16, 16, 16, T, LayoutB> b;
  fragment<accumulator, 16, 16, 16, Sum> sums;
  fill_fragment(sums, 0);
  load_matrix_sync(a, from, stride);
  load_matrix_sync(b, from + 4096, stride);
  mma_sync(sums, a, b, sums);
  store_matrix_sync((Sum *)out, sums, 64, mem_row_major);
}

// Moves a fragment of sums from one memory to the other.
template <layout_t LAYOUT, bool TO_SHARED>
__global__ void move_sums(float *global, int stride) {
  fragment<accumulator, 16, 16, 16, float> sums;
  load_matrix_sync(sums, TO_SHARED ? global : (float *)tile, stride, LAYOUT);
  store_matrix_sync(TO_SHARED ? (float *)tile : global, sums, stride, LAYOUT);
  asm volatile("" ::"r"(shared_address(tile)) : "memory");
}

template <int N>
__global__ void products(float *out) {
  float sums[N / 2] = {};
  multiply_stage<N>(sums, shared_address(tile), shared_address(tile) + 8192);
  out[threadIdx.x] = sums[0];
}

__global__ void bulk_copies(const __grid_constant__ CUtensorMap map, const char *in, char *out) {
  const unsigned to = shared_address(tile), barrier = to + 16384;
  init_barrier(barrier, 1);
  fence_async();
  expect_bytes(barrier, 32 * 128 + 2048);
  fetch_box(to, map, 64, 32, barrier);
  fetch_bytes(to + 4096, in, 2048, barrier);
  wait_for_phase(barrier, 0);
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024; cp.async.bulk.commit_group; "
               "cp.async.bulk.wait_group 0;" ::"l"(__cvta_generic_to_global(out)), "r"(to) : "memory");
}

// Every lane asks for the same store, as in CUTLASS's epilogues.
template <bool IS_BOX>
__global__ void stores_of_warp(const __grid_constant__ CUtensorMap map, char *out) {
  const unsigned from = shared_address(tile);
  if (IS_BOX) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(0),
                 "r"(32 * blockIdx.x), "r"(from) : "memory");
  } else {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(__cvta_generic_to_global(out + 1024 * blockIdx.x)),
                 "r"(from) : "memory");
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

int main() {
  char *in, *out;
  cudaMalloc(&in, 1 << 20);
  cudaMalloc(&out, 1 << 20);
  cudaMemset(in, 0, 1 << 20);
  copies<16><<<2, 64>>>(in, 16, 16);
  copies<16><<<2, 64>>>(in, 64, 16);
  copies<16><<<2, 64>>>(in, 16, 64);
  copies<4><<<2, 64>>>(in, 4, 4);
  copies<4><<<2, 64>>>(in, 4, 32);
  for (int stride : {16, 64, 128, 144}) load_tiles<4><<<2, 64>>>((unsigned *)out, stride);
  load_tiles<4, true><<<2, 64>>>((unsigned *)out, 64);
  load_tiles<2><<<2, 64>>>((unsigned *)out, 32);
  for (int stride : {16, 128}) store_tiles<<<2, 64>>>(stride);
  for (int stride : {16, 64, 72}) fragments<half, float, row_major, col_major, true><<<2, 32>>>(in, out, stride);
  for (int stride : {64, 72}) fragments<half, half, col_major, row_major, true><<<2, 32>>>(in, out, stride);
  fragments<signed char, int, row_major, col_major, true><<<2, 32>>>(in, out, 64);
  fragments<half, float, row_major, col_major, false><<<2, 32>>>(in, out, 128);
  fragments<half, float, col_major, row_major, false><<<2, 32>>>(in, out, 128);
  for (int stride : {32, 36}) {
    move_sums<mem_row_major, true><<<2, 32>>>((float *)out, stride);
    move_sums<mem_row_major, false><<<2, 32>>>((float *)out, stride);
    move_sums<mem_col_major, true><<<2, 32>>>((float *)out, stride);
    move_sums<mem_col_major, false><<<2, 32>>>((float *)out, stride);
  }
  products<64><<<2, 128>>>((float *)out);
  products<128><<<2, 128>>>((float *)out);
  bulk_copies<<<2, 1>>>(map_boxes((half *)in, 256, 256, 32), in, out);
  stores_of_warp<true><<<2, 32>>>(map_boxes((half *)out, 256, 256, 32), out);
  stores_of_warp<false><<<2, 32>>>({}, out);
  return cudaDeviceSynchronize() || cudaFree(in) || cudaFree(out);
}
