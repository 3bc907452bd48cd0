// A tile arrives in two bulk copies, but its barrier is told the size of one, so it opens when half has come.
// REPORT: must count the bytes of all its copies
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
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier)) : "memory");  // BUG: shared-race
}

constexpr int kHalf = 128, kBytes = kHalf * sizeof(int);

__global__ void add_halves(const int *in, int *out) {
  __shared__ alignas(16) int tile[2 * kHalf];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) barrier_init(&full, 1);
  __syncthreads();
  if (threadIdx.x == 0) {
#ifdef FIXED
    barrier_expect(&full, 2 * kBytes);
#else
    barrier_expect(&full, kBytes);
#endif
    bulk_load(tile, in, kBytes, &full);                  // BUG: shared-race
    bulk_load(tile + kHalf, in + kHalf, kBytes, &full);  // BUG: shared-race
  }
  for (long long start = clock64(); !barrier_passed(&full, 0);)
    if (clock64() - start > 10'000'000'000) __trap();
  out[threadIdx.x] = tile[threadIdx.x] + tile[kHalf + threadIdx.x];  // BUG: shared-race
}

int main() {
  int *d_in = upload(tabulate<int>(2 * kHalf, [](int i) { return i; })), *d_out = device_zeros<int>(kHalf);
  add_halves<<<1, kHalf>>>(d_in, d_out);
  wait_for_device();
  auto got = download(d_out, kHalf);
  CHECK(cudaFree(d_in));
  CHECK(cudaFree(d_out));
  return verdict(got == tabulate<int>(kHalf, [](int i) { return 2 * i + kHalf; }));
}
