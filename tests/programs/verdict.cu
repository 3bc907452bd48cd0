// Ends in the way that its first argument says, for the tests of check's verdict.
#include <cstdio>
#include <cstring>
#include <unistd.h>

template <int> __global__ void fill(int *values, int last) {
  if (threadIdx.x <= last) values[threadIdx.x] = 1;
}

// One line both races and reads what nothing wrote.
__global__ void race_on_unwritten(int *out, const int *unwritten) { out[0] = unwritten[threadIdx.x] + threadIdx.x; }

__global__ void spin(volatile int *values) {
  for (int round = 0;; round++) values[0] = round;
}

int main(int argc, char **argv) {
  auto asked = [&](const char *name) { return argc > 1 && strcmp(argv[1], name) == 0; };
  if (int count; asked("skip") && cudaGetDeviceCount(&count) != cudaSuccess) return 0;
  const int n = 32;
  int *values, *unwritten;
  cudaMalloc(&values, n * sizeof(int));
  cudaMalloc(&unwritten, n * sizeof(int));

  if (asked("close")) {
    for (int descriptor = 3; descriptor < 256; descriptor++) close(descriptor);
    fopen("mine.txt", "w");
  }
  fill<0><<<1, 2 * n>>>(values, asked("overrun") || asked("close") || asked("twice") ? n : n - 1);
  if (asked("twice")) fill<1><<<1, 2 * n>>>(values, n);
  if (asked("race")) race_on_unwritten<<<1, n>>>(values, unwritten);
  cudaDeviceSynchronize();
  if (asked("quit")) _exit(0);
  if (asked("linger")) sleep(8);
  if (asked("abandon") || asked("vanish")) {
    spin<<<1, 1>>>(values);
    if (asked("vanish")) _exit(0);
    return 0;
  }

  cudaFree(values);
  cudaFree(unwritten);
  for (int i = 1; i < argc; i++) printf("[%s]", argv[i]);
}
