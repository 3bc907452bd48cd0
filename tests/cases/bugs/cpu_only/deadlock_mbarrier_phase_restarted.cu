// A persistent kernel counts its barrier's phases from zero again for each row. From the second row on, a wait either
// passes before the data has come or never passes.
// REPORT: parity
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                  \
  do {                                               \
    cudaError_t status = (call);                     \
    if (status != cudaSuccess) {                     \
      std::printf("%s\n", cudaGetErrorName(status)); \
      std::exit(2);                                  \
    }                                                \
  } while (0)

template <typename T, typename F>
std::vector<T> tabulate(int count, F value_at) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = value_at(i);
  return values;
}

template <typename T>
T *upload(const std::vector<T> &host) {
  T *device;
  CHECK(cudaMalloc(&device, host.size() * sizeof(T)));
  CHECK(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

template <typename T>
T *device_zeros(size_t count) {
  T *device;
  CHECK(cudaMalloc(&device, count * sizeof(T)));
  CHECK(cudaMemset(device, 0, count * sizeof(T)));
  return device;
}

template <typename T>
std::vector<T> download(const T *device, size_t count) {
  std::vector<T> host(count);
  CHECK(cudaMemcpy(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
  return host;
}

void wait_for_device() {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}

int verdict(bool correct) {
  std::puts(correct ? "ok" : "wrong-result");
  return correct ? 0 : 1;
}

__device__ unsigned shared_address(const void *p) { return __cvta_generic_to_shared(p); }

__device__ void proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ void barrier_init(uint64_t *barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count) : "memory");
  proxy_fence();
}

__device__ void barrier_expect(uint64_t *barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

__device__ bool barrier_passed(uint64_t *barrier, int parity) {
  int passed;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(passed) : "r"(shared_address(barrier)), "r"(parity) : "memory");
  return passed;
}

__device__ void bulk_load(void *to, const void *from, int bytes, uint64_t *barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

constexpr int kRows = 2, kSteps = 3, kTile = 64;

__global__ void sum_rows(const int *in, int *out) {
  __shared__ alignas(16) int tile[kTile];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) barrier_init(&full, 1);
  __syncthreads();
  for (int row = 0; row < kRows; ++row) {
    int sum = 0;
    for (int step = 0; step < kSteps; ++step) {
      if (threadIdx.x == 0) {
        barrier_expect(&full, sizeof tile);
        bulk_load(tile, in + (row * kSteps + step) * kTile, sizeof tile, &full);
      }
#ifdef FIXED
      int phase = row * kSteps + step;
#else
      int phase = step;
#endif
      while (!barrier_passed(&full, phase % 2)) {}  // BUG: deadlock
      sum += tile[threadIdx.x];                     // BUG: shared-race
      proxy_fence();
      __syncthreads();
    }
    out[row * kTile + threadIdx.x] = sum;
  }
}

int main() {
  int *d_in = upload(tabulate<int>(kRows * kSteps * kTile, [](int i) { return i / kTile; }));
  int *d_out = device_zeros<int>(kRows * kTile);
  sum_rows<<<1, kTile>>>(d_in, d_out);
  wait_for_device();
  auto got = download(d_out, kRows * kTile);
  CHECK(cudaFree(d_in));
  CHECK(cudaFree(d_out));
  return verdict(got == tabulate<int>(kRows * kTile, [](int i) { return i < kTile ? 3 : 12; }));
}
