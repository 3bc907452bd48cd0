// Small kernels that mix the costs which rates.cu measures alone. They test how the model combines those costs.
//   nvcc -O2 -arch=sm_90 mixes.cu -o mixes && ./mixes > h100_mixes.tsv
// With an argument, each is launched once and not timed, which suits `softwarp profile`.
#include "../../../base/card/record/timing.h"

constexpr int N = 1 << 24, SIDE = 1 << 12;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fill(float *out, int *indices) {
  unsigned hash = thread() * 2654435761u;
  hash = (hash ^ hash >> 15) * 2246822519u;
  out[thread()] = (hash >> 8) / 16777216.0f;
  indices[thread()] = (hash ^ hash >> 13) % N;
}

__global__ void scale(const float *in, float *out) { out[thread()] = 2 * in[thread()]; }

__global__ void scale_bytes(const char *in, char *out) { out[thread()] = 2 * in[thread()]; }

__global__ void scale_loop(const float *in, float *out) {
  for (int i = thread(); i < N; i += gridDim.x * blockDim.x) out[i] = 2 * in[i];
}

__global__ void strided(const float *in, float *out, int stride) { out[thread()] = in[thread() * stride]; }

__global__ void gather(const float *in, const int *indices, float *out, int mask) {
  out[thread()] = in[indices[thread()] & mask];
}

__global__ void store_columns(const float *in, float *out) {
  out[thread() % SIDE * SIDE + thread() / SIDE] = in[thread()];
}

__global__ void row_sums(const float *in, float *out) {
  float sum = 0;
  for (int k = 0; k < SIDE; k++) sum += in[thread() * SIDE + k];
  out[thread()] = sum;
}

__global__ void column_sums(const float *in, float *out) {
  float sum = 0;
  for (int k = 0; k < SIDE; k++) sum += in[k * SIDE + thread()];
  out[thread()] = sum;
}

__global__ void convolve(const float *in, float *out, int taps) {
  float sum = 0;
  for (int k = 0; k < taps; k++) sum += in[thread() + k] * in[k];
  out[thread()] = sum;
}

__global__ void scan(const float *in, float *out) {
  __shared__ float sums[256];
  sums[threadIdx.x] = in[thread()];
  for (int step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    float before = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
    __syncthreads();
    sums[threadIdx.x] += before;
  }
  out[thread()] = sums[threadIdx.x];
}

__global__ void warp_sums(const float *in, float *out) {
  float sum = in[thread()];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) out[thread() / 32] = sum;
}

__global__ void count_global(const int *indices, int *counts, int mask) {
  atomicAdd(&counts[indices[thread()] & mask], 1);
}

__global__ void transcendental(const float *in, float *out) {
  float x = in[thread()];
  for (int k = 0; k < 8; k++) x = logf(1 + expf(-x)) / sqrtf(1 + x * x);
  out[thread()] = x;
}

__global__ void collatz(int *out) {
  int steps = 0;
  for (unsigned x = thread() % 50000 + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
  out[thread()] = steps;
}

__global__ void logistic(double *out, int rounds) {
  double x = 1.0 / (thread() + 2);
  for (int k = 0; k < rounds; k++) x = 3.7 * x * (1 - x);
  out[thread()] = x;
}

int main(int argc, char **) {
  float *in, *out;
  int *indices;
  CHECK(cudaMalloc(&in, N * sizeof(float)));
  CHECK(cudaMalloc(&out, N * sizeof(float)));
  CHECK(cudaMalloc(&indices, N * sizeof(int)));
  auto measure = [&](const char *name, auto launch) {
    if (argc > 1) launch();
    else printf("%s\t%.1f\n", name, device_us(launch, 21));
  };
  printf("name\tus\n");
  measure("fill", [&] { fill<<<N / 256, 256>>>(in, indices); });
  measure("scale", [&] { scale<<<N / 256, 256>>>(in, out); });
  measure("scale_cached", [&] { scale<<<N / 8 / 256, 256>>>(in, out); });
  measure("scale_small_blocks", [&] { scale<<<N / 64, 64>>>(in, out); });
  measure("scale_large_blocks", [&] { scale<<<N / 1024, 1024>>>(in, out); });
  measure("scale_bytes", [&] { scale_bytes<<<N / 512, 512>>>((char *)in, (char *)out); });
  for (int blocks : {16, 132, 528, 1056}) measure("scale_loop", [&] { scale_loop<<<blocks, 256>>>(in, out); });
  for (int stride : {2, 8}) measure("strided", [&] { strided<<<N / stride / 256, 256>>>(in, out, stride); });
  for (int words : {1 << 12, 1 << 20, N})
    measure("gather", [&] { gather<<<N / 4 / 256, 256>>>(in, indices, out, words - 1); });
  measure("store_columns", [&] { store_columns<<<N / 256, 256>>>(in, out); });
  measure("row_sums", [&] { row_sums<<<SIDE / 128, 128>>>(in, out); });
  measure("column_sums", [&] { column_sums<<<SIDE / 128, 128>>>(in, out); });
  measure("convolve", [&] { convolve<<<N / 8 / 256, 256>>>(in, out, 63); });
  measure("convolve_narrow", [&] { convolve<<<32, 128>>>(in, out, 8000); });
  measure("scan", [&] { scan<<<N / 2 / 256, 256>>>(in, out); });
  measure("warp_sums", [&] { warp_sums<<<N / 256, 256>>>(in, out); });
  for (int words : {16, 256, 1 << 16})
    measure("count_global", [&] { count_global<<<N / 8 / 256, 256>>>(indices, (int *)out, words - 1); });
  measure("transcendental", [&] { transcendental<<<N / 4 / 256, 256>>>(in, out); });
  measure("collatz", [&] { collatz<<<N / 16 / 256, 256>>>((int *)out); });
  measure("collatz_narrow", [&] { collatz<<<64, 128>>>((int *)out); });
  measure("logistic", [&] { logistic<<<N / 16 / 256, 256>>>((double *)out, 256); });
  CHECK(cudaDeviceSynchronize());
}
