// Holds the device's occupancy against NVIDIA's calculator, cuda_occupancy.h, and prints where they differ.
#include <cuda_occupancy.h>

#include <cstdio>
#include <initializer_list>

// Keeps about WORDS registers alive, and uses the barriers up to number BARRIERS - 1.
template <int WORDS, int BARRIERS>
__global__ void kernel(volatile int *data) {
  int words[WORDS];
  for (int i = 0; i < WORDS; i++) words[i] = data[i];
  asm volatile("bar.sync %0;" ::"n"(BARRIERS - 1));
  for (int i = 0; i < WORDS; i++) data[i] = words[WORDS - 1 - i];
}

static cudaDeviceProp device;
static int compared, different;

template <int WORDS, int BARRIERS>
static void compare() {
  auto function = kernel<WORDS, BARRIERS>;
  const int most = device.sharedMemPerBlockOptin;
  cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, function);
  cudaOccDeviceProp properties(device);
  cudaOccFuncAttributes described(attributes);
  described.numBlockBarriers = BARRIERS;

  cudaOccDeviceState state;
  for (int carveout : {-1, 0, 10, 25, 50, 70, 100}) {
    for (int cache = 0; cache < (carveout < 0 ? 4 : 1); cache++) {
      state.carveoutConfig = carveout;
      state.cacheConfig = cudaOccCacheConfig(cache);
      cudaFuncSetAttribute(function, cudaFuncAttributePreferredSharedMemoryCarveout, carveout);
      cudaFuncSetCacheConfig(function, cudaFuncCache(cache));
      for (int threads : {1, 32, 64, 96, 160, 256, 417, 768, 1024, 1025}) {
        for (int shared : {0, 1, 2049, 3200, 7168, 16384, 33000, 49152, most, most + 1}) {
          cudaOccResult expected = {};
          int blocks = -1;
          bool failed = cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &properties, &described, &state, threads, shared) ||
                        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared);
          compared++;
          if ((failed || blocks != expected.activeBlocksPerMultiprocessor) && different++ < 10)
            printf("%d registers, %d barriers, carveout %d, cache %d, %d threads, %d bytes: %d blocks, not %d\n",
                   attributes.numRegs, BARRIERS, carveout, cache, threads, shared, blocks,
                   expected.activeBlocksPerMultiprocessor);
        }
      }
    }
  }
}

int main() {
  cudaGetDeviceProperties(&device, 0);
  compare<1, 1>();
  compare<1, 3>();
  compare<1, 16>();
  compare<35, 1>();
  compare<70, 2>();
  compare<160, 1>();
  printf("%d of %d differ\n", different, compared);
}
