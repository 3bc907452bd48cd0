// What the programs of the corpus share. A program is a few versions of one kernel, each at a few sizes.
#pragma once
#include <cuda_fp16.h>

#include <functional>
#include <initializer_list>

constexpr int K = 1 << 10, M = 1 << 20;

// Buffers on the device. No kernel writes an input, so what it does is the same if other blocks have not run.
struct Buffers {
  const float *x, *y;     // 64 M numbers from 0 to 1 each
  const unsigned *random; // 16 M
  const half *halves;     // 32 M numbers from -0.5 to 0.5
  float *out;             // 64 M
};
extern Buffers on;

// Every third program of a file is held out: the model is never tuned on it.
enum Set { TUNING, HELD_OUT };
// Whether all blocks of a launch do about as much, so that a few stand for the rest, and whether all must run.
enum Blocks { EVEN, UNEVEN, WHOLE };

struct Program {
  Program(const char *name, Set set, Blocks blocks, void (*cases)());
};

#define PROGRAM(name, set, blocks)                                  \
  static void name##_cases();                                       \
  static Program name##_program(#name, set, blocks, name##_cases); \
  static void name##_cases()

// One case: `work`, done `steps` times in a row. Versions of the same size do the same job.
void measure(const char *version, int size, std::function<void()> work, int steps = 1);

template <typename... Parameters, typename... Arguments>
void launch_with(size_t shared_bytes, void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
  kernel<<<grid, block, shared_bytes>>>(arguments...);
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
  launch_with(0, kernel, grid, block, arguments...);
}

// A case of one launch.
template <typename... Parameters, typename... Arguments>
void measure(const char *version, int size, void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
  measure(version, size, [&] { launch(kernel, grid, block, arguments...); });
}

__device__ inline int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int threads() { return gridDim.x * blockDim.x; }
__device__ inline int thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int lane() { return threadIdx.x % 32; }

__host__ __device__ inline unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 2654435761u;
  x = (x ^ x >> 15) * 2246822519u;
  return x ^ x >> 13;
}

__device__ inline float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

__device__ inline float block_sum(float value) {
  __shared__ float sums[32];
  value = warp_sum(value);
  __syncthreads();
  if (lane() == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(lane() < blockDim.x / 32 ? sums[lane()] : 0);
}
