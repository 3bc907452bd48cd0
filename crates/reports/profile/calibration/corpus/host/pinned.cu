// Kernels that reach the host's pinned memory over the bus.
#include <cstring>

#include "../corpus.h"

static float *pinned(int half) {
  static float *memory = [] {
    float *allocated;
    cudaMallocHost(&allocated, 32 * M * sizeof(float));
    std::memset(allocated, 0, 32 * M * sizeof(float));
    return allocated;
  }();
  return memory + half * 16 * M;
}

template <typename T>
__global__ void copy(const float *from, float *to) {
  reinterpret_cast<T *>(to)[thread()] = reinterpret_cast<const T *>(from)[thread()];
}

PROGRAM(host_reads, TUNING, EVEN) {
  for (int n : {256 * K, 8 * M}) {
    measure("floats", n, copy<float>, n / 256, 256, pinned(0), on.out);
    measure("vectors", n, copy<float4>, n / 1024, 256, pinned(0), on.out);
    measure("from_device", n, copy<float>, n / 256, 256, on.x, on.out);
  }
}

PROGRAM(host_writes, TUNING, EVEN) {
  for (int n : {256 * K, 8 * M}) {
    measure("floats", n, copy<float>, n / 256, 256, on.x, pinned(0));
    measure("vectors", n, copy<float4>, n / 1024, 256, on.x, pinned(0));
    measure("both_ways", n, copy<float>, n / 256, 256, pinned(1), pinned(0));
  }
}

__global__ void add(const float *x, const float *y, float *out) { out[thread()] = x[thread()] + y[thread()]; }

PROGRAM(host_sums, HELD_OUT, EVEN) {
  for (int n : {512 * K, 4 * M}) {
    measure("one_input", n, add, n / 256, 256, pinned(0), on.y, on.out);
    measure("two_inputs", n, add, n / 256, 256, pinned(0), pinned(1), on.out);
    measure("input_and_output", n, add, n / 256, 256, pinned(0), on.y, pinned(1));
  }
}
