// A reduction walks a pitched image as one flat array, so it takes in the padding after each row.
// REPORT: each has 168 bytes and starts 512 after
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

__global__ void find_largest(const int *image, int stride, int width, int *largest) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  if (i % stride >= width) return;
#endif
  atomicMax(largest, image[i]);  // BUG: uninitialized-read
}

int main() {
  const int width = 42, height = 8, row_bytes = width * sizeof(int);
  auto pixels = tabulate<int>(width * height, [](int i) { return -1 - i; });
  int *d_image, *d_largest = upload(std::vector<int>{-1000});
  size_t pitch;
  CHECK(cudaMallocPitch(&d_image, &pitch, row_bytes, height));
  CHECK(cudaMemcpy2D(d_image, pitch, pixels.data(), row_bytes, row_bytes, height, cudaMemcpyHostToDevice));
  int stride = pitch / sizeof(int);
  find_largest<<<stride, height>>>(d_image, stride, width, d_largest);
  wait_for_device();
  int got = download(d_largest, 1)[0];
  CHECK(cudaFree(d_image));
  CHECK(cudaFree(d_largest));
  return verdict(got == -1);
}
