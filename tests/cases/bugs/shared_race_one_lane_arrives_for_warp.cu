// A whole warp fills a table, and one lane announces it on an mbarrier. That releases only the lane's own store.
// REPORT: put `__syncwarp()` before it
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

__device__ void barrier_arrive(uint64_t *barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

__device__ bool barrier_passed(uint64_t *barrier, int parity) {
  int passed;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(passed) : "r"(shared_address(barrier)), "r"(parity) : "memory");
  return passed;
}

__global__ void hand_over(const int *in, int *out) {
  __shared__ int weights[32];
  __shared__ uint64_t loaded;
  int lane = threadIdx.x % 32;
  if (threadIdx.x == 0) barrier_init(&loaded, 1);
  __syncthreads();
  if (threadIdx.x < 32) {
    weights[lane] = in[lane];  // BUG: shared-race
    proxy_fence();
#ifdef FIXED
    __syncwarp();
#endif
    if (lane == 0) barrier_arrive(&loaded);
  } else {
    while (!barrier_passed(&loaded, 0)) {}
    out[lane] = weights[31 - lane];  // BUG: shared-race
  }
}

int main() {
  int *d_in = upload(tabulate<int>(32, [](int i) { return i; })), *d_out = device_zeros<int>(32);
  hand_over<<<1, 64>>>(d_in, d_out);
  wait_for_device();
  auto got = download(d_out, 32);
  CHECK(cudaFree(d_in));
  CHECK(cudaFree(d_out));
  return verdict(got == tabulate<int>(32, [](int i) { return 31 - i; }));
}
