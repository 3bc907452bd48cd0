// Measures the rates and latencies that the time model is made of, one microbenchmark each, and prints them as JSON.
// card.cu puts that into the card's file.
//   nvcc -O2 -arch=native rates.cu -o rates && ./rates > rates.json
#include <chrono>
#include <numeric>
#include <random>

#include "timing.h"

constexpr int ROUNDS = 4096;
constexpr size_t MB = 1 << 20;

static void print(const char *name, double value) {
  static const char *separator = "{\n";
  printf("%s  \"%s\": %.4g", separator, name, value);
  separator = ",\n";
}

template <typename Call>
static double host_us(int repeats, Call call) {
  std::vector<double> times;
  for (int i = 0; i < repeats; i++) {
    auto start = std::chrono::steady_clock::now();
    call();
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return median(times);
}

__global__ void empty() {}

__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}

__global__ void copy(const float4 *in, float4 *out) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

// Every block reads `count` elements through L2 alone, starting at a place of its own.
__global__ void read_l2(const float4 *in, float *out, unsigned count) {
  float sum = 0;
  unsigned i = (blockIdx.x * 40503u * blockDim.x + threadIdx.x) % count;
#pragma unroll 8
  for (int round = 0; round < 512; round++) {
    sum += __ldcg(in + i).x;
    i = i + blockDim.x < count ? i + blockDim.x : threadIdx.x;
  }
  if (sum == 1) *out = sum;
}

// Each lane touches a line of its own, within a buffer that L2 holds.
template <bool STORE>
__global__ void scatter(float *data, unsigned mask) {
  float sum = 0;
  unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * 32;
#pragma unroll 8
  for (int round = 0; round < 64; round++, i += 32 * 1031 + 8) {
    if (STORE) data[i & mask] = round;
    else sum += __ldcg(data + (i & mask));
  }
  if (sum == 1) *data = sum;
}

// Loads that hit in L1, with `stride` words between lanes.
__global__ void read_l1(const float *in, float *out, int stride, int step) {
  float sum = 0;
  const float *lane = in + threadIdx.x % 32 * stride;
  for (int round = 0; round < ROUNDS / 8; round++, lane += step) {
#pragma unroll
    for (int k = 0; k < 8; k++) sum += lane[k * 1056];
  }
  if (sum == 1) *out = sum;
}

__global__ void chase(const unsigned *next, unsigned *place, int steps) {
  unsigned i = *place;
  for (int step = 0; step < steps; step++) i = next[i];
  *place = i;
}

enum Step { FMA32, FMA64, INTEGER, SPECIAL, SHARED, SHUFFLE, BARRIER, TENSOR };

// A chain of dependent steps: its latency in one warp, its throughput on a full device.
template <Step STEP>
__global__ void chain(float *out, float seed) {
  __shared__ unsigned next[32];
  unsigned bits = next[threadIdx.x % 32] = threadIdx.x % 32 + (unsigned)seed;
  float x = seed + threadIdx.x, c[3] = {};
  double wide = x;
  __syncthreads();
#pragma unroll 64
  for (int round = 0; round < ROUNDS; round++) {
    if (STEP == FMA32) x = fmaf(x, x, seed);
    if (STEP == FMA64) wide = fma(wide, wide, 0.25);
    if (STEP == INTEGER) asm volatile("shf.l.wrap.b32 %0, %0, %0, %0;" : "+r"(bits));
    if (STEP == SPECIAL) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    if (STEP == SHARED) bits = ((volatile unsigned *)next)[bits];
    if (STEP == SHUFFLE) bits = __shfl_sync(~0u, bits, bits);
    if (STEP == BARRIER) __syncthreads();
    if (STEP == TENSOR)
      asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                   : "+f"(x), "+f"(c[0]), "+f"(c[1]), "+f"(c[2]) : "r"(bits));
  }
  if (x + c[0] + c[1] + c[2] + wide + bits == 0.5) *out = x;
}

// Threads add to `mask + 1` words of global memory.
template <typename T>
__global__ void add_global(T *words, unsigned mask) {
  atomicAdd(words + ((blockIdx.x * blockDim.x + threadIdx.x) & mask), (T)threadIdx.x);
}

__global__ void add_shared(unsigned *out, unsigned mask) {
  __shared__ unsigned words[32];
  for (int round = 0; round < ROUNDS / 8; round++) atomicAdd(words + (threadIdx.x & mask), threadIdx.x);
  if (words[0] == 1) *out = 1;
}

// Cycles for one load of a random walk over `bytes`, a line apart.
static double load_latency(unsigned *buffer, size_t bytes, int steps, double mhz) {
  std::vector<unsigned> order(bytes / 128), next(bytes / 4);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  for (size_t i = 0; i < order.size(); i++) next[order[i] * 32] = order[(i + 1) % order.size()] * 32;
  CHECK(cudaMemcpy(buffer, next.data(), bytes, cudaMemcpyHostToDevice));
  return device_us([&] { chase<<<1, 1>>>(buffer, buffer + 1, steps); }) * mhz / steps;
}

int main() {
  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  const int sms = device.multiProcessorCount, warps = device.maxThreadsPerMultiProcessor / 32;
  // Blocks of 256 threads that fill the device.
  const int full = sms * warps / 8;
  float *a, *b;
  CHECK(cudaMalloc(&a, 1024 * MB));
  CHECK(cudaMalloc(&b, 1024 * MB));
  CHECK(cudaMemset(a, 0, 1024 * MB));

  const double mhz = 2e7 / device_us([] { spin<<<1, 1>>>(20000000); });
  const double launch = device_us([] { empty<<<1, 32>>>(); });
  auto us = [&](auto work) { return device_us(work) - launch; };
  // Cycles of one multiprocessor for each of a warp's `steps`, on a full device.
  auto cycles = [&](int steps, auto work) { return us(work) * mhz / (double(warps) * steps); };
  print("multiprocessors", sms);
  print("clock_mhz", mhz);
  print("launch_us", launch);
  print("blocks_per_us", 1e6 / us([] { empty<<<1000000, 128>>>(); }));
  print("block_turnaround_cycles", us([&] { spin<<<sms * 100 * (warps / 32), 1024>>>(2000); }) * mhz / 100 - 2000);

  print("dram_bytes_per_us", 2048.0 * MB / us([&] { copy<<<1024 * MB / 4096, 256>>>((float4 *)a, (float4 *)b); }));
  auto l2_rate = [&](size_t bytes) {
    return full * 256 * 512 * 16.0 / us([&] { read_l2<<<full, 256>>>((float4 *)a, b, bytes / 16); });
  };
  print("l2_bytes_per_us", l2_rate(8 * MB));
  print("l2_bytes", device.l2CacheSize);
  print("l2_load_lines_per_us", full * 256 * 64.0 / us([&] { scatter<false><<<full, 256>>>(a, 2 * MB - 1); }));
  print("l2_store_lines_per_us", full * 256 * 64.0 / us([&] { scatter<true><<<full, 256>>>(b, 2 * MB - 1); }));
  print("l1_request_cycles", cycles(ROUNDS, [&] { read_l1<<<full, 256>>>(a, b, 1, 0); }));
  print("l1_line_cycles", cycles(ROUNDS * 32, [&] { read_l1<<<full, 256>>>(a, b, 33, 0); }));
  print("l1_line_same_bank_cycles", cycles(ROUNDS * 32, [&] { read_l1<<<full, 256>>>(a, b, 32, 0); }));

  print("fp32_cycles", cycles(ROUNDS, [&] { chain<FMA32><<<full, 256>>>(b, 0); }));
  print("fp64_cycles", cycles(ROUNDS, [&] { chain<FMA64><<<full, 256>>>(b, 0); }));
  print("integer_cycles", cycles(ROUNDS, [&] { chain<INTEGER><<<full, 256>>>(b, 0); }));
  print("special_cycles", cycles(ROUNDS, [&] { chain<SPECIAL><<<full, 256>>>(b, 0); }));
  print("wavefront_cycles", cycles(ROUNDS, [&] { chain<SHARED><<<full, 256>>>(b, 0); }));
  print("shuffle_cycles", cycles(ROUNDS, [&] { chain<SHUFFLE><<<full, 256>>>(b, 0); }));
  print("barrier_cycles", cycles(ROUNDS, [&] { chain<BARRIER><<<full, 256>>>(b, 0); }));
  print("tensor_flops_per_cycle", 4096 / cycles(ROUNDS, [&] { chain<TENSOR><<<full, 256>>>(b, 0); }));

  print("arithmetic_latency", us([&] { chain<FMA32><<<1, 32>>>(b, 0); }) * mhz / ROUNDS);
  print("special_latency", us([&] { chain<SPECIAL><<<1, 32>>>(b, 0); }) * mhz / ROUNDS);
  print("shared_latency", us([&] { chain<SHARED><<<1, 32>>>(b, 0); }) * mhz / ROUNDS);
  print("shuffle_latency", us([&] { chain<SHUFFLE><<<1, 32>>>(b, 0); }) * mhz / ROUNDS);
  print("barrier_latency", us([&] { chain<BARRIER><<<1, 256>>>(b, 0); }) * mhz / ROUNDS);
  print("l1_latency", load_latency((unsigned *)b, 8192, 100000, mhz));
  print("l2_latency", load_latency((unsigned *)b, 4 * MB, 40000, mhz));
  print("dram_latency", load_latency((unsigned *)b, 256 * MB, 10000, mhz));

  const int threads = 4 * MB;
  print("same_address_atomics_per_us", threads / us([&] { add_global<<<threads / 256, 256>>>(b, 0); }));
  print("same_address_integer_atomics_per_us", threads / us([&] { add_global<<<threads / 256, 256>>>((int *)b, 0); }));
  print("same_line_atomics_per_us", threads / us([&] { add_global<<<threads / 256, 256>>>(b, 31); }));
  print("spread_atomics_per_us", threads / us([&] { add_global<<<threads / 256, 256>>>(b, MB - 1); }));
  print("shared_atomic_cycles", cycles(ROUNDS / 8, [&] { add_shared<<<full, 256>>>((unsigned *)b, 31); }));
  print("shared_collision_cycles", cycles(ROUNDS * 4, [&] { add_shared<<<full, 256>>>((unsigned *)b, 0); }));

  const size_t bytes = 64 * MB;
  std::vector<char> pageable(bytes, 1);
  void *pinned;
  CHECK(cudaMallocHost(&pinned, bytes));
  auto copy_us = [](void *to, void *from, size_t count) {
    return host_us(9, [&] {
      CHECK(cudaMemcpy(to, from, count, cudaMemcpyDefault));
      CHECK(cudaDeviceSynchronize());
    });
  };
  print("copy_us", copy_us(pinned, a, 4));
  print("pinned_upload_bytes_per_us", bytes / copy_us(a, pinned, bytes));
  print("pinned_download_bytes_per_us", bytes / copy_us(pinned, a, bytes));
  print("pageable_upload_bytes_per_us", bytes / copy_us(a, pageable.data(), bytes));
  print("pageable_download_bytes_per_us", bytes / copy_us(pageable.data(), a, bytes));
  print("enqueue_call_us", host_us(201, [] { empty<<<1, 32>>>(); }));
  print("synchronize_call_us", host_us(201, [] { CHECK(cudaDeviceSynchronize()); }));
  std::vector<void *> blocks(21);
  size_t used = 0;
  print("allocate_call_us", host_us(21, [&] { CHECK(cudaMalloc(&blocks[used++], 4 * MB)); }));
  print("free_call_us", host_us(21, [&] { CHECK(cudaFree(blocks[--used])); }));
  printf("\n}\n");
}
