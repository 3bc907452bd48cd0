// flags: -arch=sm_90 -lcufft
// Work whose time its requests to memory do not show.
#include <cufft.h>

constexpr int THREADS = 256, SIDE = 256;

template <int UNROLLING>
__global__ void count(int *bins) {
#pragma unroll UNROLLING
  for (int part = 0; part < 4; part++) atomicAdd(&bins[part * THREADS + threadIdx.x], part + threadIdx.x);
}

// Each thread makes bulk copies of its own.
__global__ void store_pieces(float4 *out) {
  __shared__ float4 pieces[THREADS];
  const unsigned own = __cvta_generic_to_shared(&pieces[threadIdx.x]);
  for (int turn = 0; turn < 8; turn++) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;" ::"l"(out + turn * THREADS + threadIdx.x), "r"(own));
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}

__global__ void doze() { __nanosleep(50000); }

int main() {
  cufftComplex *signal;
  cudaMalloc(&signal, SIDE * SIDE * sizeof *signal);
  cudaMemset(signal, 0, SIDE * SIDE * sizeof *signal);
  count<1><<<64, THREADS>>>(reinterpret_cast<int *>(signal));
  count<4><<<64, THREADS>>>(reinterpret_cast<int *>(signal));
  store_pieces<<<1, THREADS>>>(reinterpret_cast<float4 *>(signal));
  doze<<<1, 32>>>();

  // Rows take one pass through memory, and a square two.
  cufftHandle rows, square;
  cufftPlan1d(&rows, SIDE, CUFFT_C2C, SIDE);
  cufftPlan2d(&square, SIDE, SIDE, CUFFT_C2C);
  cufftExecC2C(rows, signal, signal, CUFFT_FORWARD);
  cufftExecC2C(square, signal, signal, CUFFT_FORWARD);
  return cudaDeviceSynchronize() || cufftDestroy(rows) || cufftDestroy(square) || cudaFree(signal);
}
