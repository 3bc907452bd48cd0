#include <cstdio>
#include <cstdlib>

__global__ void greet() { printf("architecture %d\n", __CUDA_ARCH_LIST__); }
__global__ void fail() { __trap(); }

// With blocking launches, a kernel's fault is the error of its own launch.
extern "C" int launch() {
  greet<<<1, 1>>>();
  if (!getenv("CUDA_LAUNCH_BLOCKING")) return cudaDeviceSynchronize();
  fail<<<1, 1>>>();
  puts(cudaGetErrorName(cudaGetLastError()));
  return 0;
}
