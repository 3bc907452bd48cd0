// A two-stage copy lets one store stay in flight, and then refills the very stage that this store is reading.
// REPORT: the wait leaves this copy pending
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

__device__ void bulk_store(void *to, const void *from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
               ::"l"(to), "r"(shared_address(from)), "r"(bytes) : "memory");  // BUG: shared-race
}

constexpr int kChunks = 4, kChunk = 256, kBytes = kChunk * sizeof(int);

__global__ void relay(const int *in, int *out) {
  __shared__ alignas(16) int stages[2][kChunk];
  __shared__ uint64_t full[2];
  for (int s = 0; s < 2; ++s) {
    barrier_init(&full[s], 1);
    barrier_expect(&full[s], kBytes);
    bulk_load(stages[s], in + s * kChunk, kBytes, &full[s]);
  }
  for (int c = 0; c < kChunks; ++c) {
    int s = c % 2;
    while (!barrier_passed(&full[s], c / 2 % 2)) {}
    bulk_store(out + c * kChunk, stages[s], kBytes);  // BUG: shared-race
    if (c + 2 >= kChunks) continue;
#ifdef FIXED
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
#else
    asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
#endif
    barrier_expect(&full[s], kBytes);
    bulk_load(stages[s], in + (c + 2) * kChunk, kBytes, &full[s]);  // BUG: shared-race
  }
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

int main() {
  auto values = tabulate<int>(kChunks * kChunk, [](int i) { return i; });
  int *d_in = upload(values), *d_out = device_zeros<int>(values.size());
  relay<<<1, 1>>>(d_in, d_out);
  wait_for_device();
  auto got = download(d_out, values.size());
  CHECK(cudaFree(d_in));
  CHECK(cudaFree(d_out));
  return verdict(got == values);
}
