// A kernel changes a variable that it does not name. Profiling runs it twice, and the change must count once.

#include <cstdio>

__device__ int counter;
__device__ int *where = &counter;

__global__ void count() { *where += 1; }

int main() {
  int value = 0;
  count<<<1, 1>>>();
  cudaMemcpyFromSymbol(&value, counter, sizeof value);
  std::puts(value == 1 ? "ok" : "wrong-result");
}
