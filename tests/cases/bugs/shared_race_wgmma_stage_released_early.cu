// flags: -gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_90a,code=compute_90a
// A consumer hands its stage back to the producer while its wgmma may still be reading it.
// REPORT: wgmma.wait_group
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

// Starts d += A (64 x 32 bytes) times B (8 x 32 bytes), both unswizzled.
__device__ void start_product(int (&d)[4], const void *a, const void *b) {
  const uint64_t strides = 8ull << 16 | 16ull << 32;
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;"
               "wgmma.commit_group.sync.aligned;"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
               : "l"(strides | shared_address(a) / 16), "l"(strides | shared_address(b) / 16) : "memory");  // BUG: shared-race
}

__device__ void finish_products(int (&d)[4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])::"memory");
}

constexpr int kSteps = 4, kBytesA = 2048, kBytes = kBytesA + 256;

__global__ void multiply(const int8_t *tiles, int *out) {
  __shared__ alignas(128) int8_t stage[kBytes];
  __shared__ uint64_t full, empty;
  if (threadIdx.x == 0) barrier_init(&full, 1), barrier_init(&empty, 128);
  __syncthreads();
  if (threadIdx.x == 128) {
    for (int k = 0; k < kSteps; ++k) {
      while (k > 0 && !barrier_passed(&empty, (k - 1) % 2)) {}
      barrier_expect(&full, kBytes);
      bulk_load(stage, tiles + k * kBytes, kBytes, &full);  // BUG: shared-race
    }
  } else if (threadIdx.x < 128) {
    int d[4] = {};
    for (int k = 0; k < kSteps; ++k) {
      while (!barrier_passed(&full, k % 2)) {}
      __syncwarp();
      start_product(d, stage, stage + kBytesA);  // BUG: shared-race
#ifdef FIXED
      finish_products(d);
#endif
      barrier_arrive(&empty);
    }
    finish_products(d);
    out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
  }
}

int main() {
  int8_t *d_tiles = upload(tabulate<int8_t>(kSteps * kBytes, [](int i) { return i / kBytes + 1; }));
  int *d_out = device_zeros<int>(128);
  multiply<<<1, 160>>>(d_tiles, d_out);
  wait_for_device();
  auto got = download(d_out, 128);
  CHECK(cudaFree(d_tiles));
  CHECK(cudaFree(d_out));
  return verdict(got == std::vector<int>(128, 4 * 32 * (1 + 4 + 9 + 16)));
}
