// flags: -lcuda -lcublas -lcurand
// Mistakes that the host's side of a program shows, and correct code that looks like them.
//
// `PROGRAM NAME` runs one mode. It must have the findings that the comments `BUG(NAME): KIND` mark, and no other. A mode
// whose name starts with `cpu_` needs the CPU device.
#include <cublas_v2.h>
#include <cuda.h>
#include <curand.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "../../../include/softwarp_pool.h"

static std::map<std::string, void (*)()> modes;

#define MODE(name)                                                 \
  static void name();                                              \
  static const bool name##_is_listed = (modes[#name] = name, true); \
  static void name()

template <typename T = int>
static T *zeros(size_t count) {
  T *device;
  cudaMalloc(&device, count * sizeof(T));
  cudaMemset(device, 0, count * sizeof(T));
  return device;
}

__global__ void number(int *values) { values[threadIdx.x] = threadIdx.x; }

// Kernels that die.

__global__ void insist(int n) {
  assert(n > 0);  // BUG(assertion): assertion BUG(assertion_never_awaited): assertion
}

__global__ void give_up(int n) {
  if (n == 0) __trap();  // BUG(trap_handled): assertion
}

__device__ __noinline__ int descend(int depth) {
  volatile int scratch[32];
  for (int i = 0; i < 32; ++i) scratch[i] = depth;
  int below = depth == 0 ? 0 : descend(depth - 1);  // BUG(recursion): stack-overflow
  return below + scratch[depth % 32];
}

__global__ void recurse(int *out, int depth) { *out = descend(depth); }

__global__ void call(void (*function)()) { function(); }  // BUG(cpu_wild_call): invalid-pointer

__device__ void nothing() {}
__device__ void (*pointer_to_nothing)() = nothing;

// The calls that fail because of it are no further findings.
MODE(assertion) {
  int *values = zeros(1);
  insist<<<1, 1>>>(0);
  cudaDeviceSynchronize();
  cudaFree(values);
}

MODE(assertion_never_awaited) { insist<<<1, 1>>>(0); }

MODE(trap_handled) {
  give_up<<<1, 1>>>(0);
  if (cudaDeviceSynchronize() == cudaSuccess || cudaGetLastError() == cudaSuccess) std::abort();
}

MODE(recursion) {
  recurse<<<1, 1>>>(zeros(1), 100);
  cudaDeviceSynchronize();
}

MODE(cpu_wild_call) {
  call<<<1, 1>>>(reinterpret_cast<void (*)()>(0x123450));
  cudaDeviceSynchronize();
}

// Calls that fail.

__constant__ int table[16];

MODE(dropped_results) {
  int host[4] = {}, *device = zeros(4);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyHostToDevice);  // BUG(dropped_results): api-error
  cudaMemcpyToSymbol("table", host, sizeof host);  // BUG(dropped_results): api-error
  cudaMemset(host, 0, sizeof host);  // BUG(dropped_results): api-error
  cudaFree(host);  // BUG(dropped_results): api-error
  cudaSetDevice(99);  // BUG(dropped_results): api-error
  number<<<1, 2048>>>(device);  // BUG(dropped_results): api-error
  cuMemsetD8(8, 0, 4);  // BUG(dropped_results): api-error
  cudaFree(device);
}

MODE(first_call_dropped) {
  cudaSetDevice(99);  // BUG(first_call_dropped): api-error
  cudaFree(zeros(1));
}

MODE(dropped_before_a_crash) {
  cudaFree(zeros(1));
  int *device = nullptr;
  cudaMalloc(&device, size_t(1) << 50);  // BUG(dropped_before_a_crash): api-error
  _exit(device != nullptr);
}

MODE(overwritten_error) {
  int host;
  cudaFree(zeros(1));
  cudaFree(&host);  // BUG(overwritten_error): api-error
  cudaSetDevice(99);
  cudaGetLastError();
}

MODE(cpu_library_results) {
  float *values = zeros<float>(16), one = 1;
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSgemv(handle, CUBLAS_OP_N, 4, 4, &one, values, 1, values, 1, &one, values, 1);  // BUG(cpu_library_results): api-error
  cublasDestroy(handle);
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandGenerateNormal(generator, values, 3, 0, 1);  // BUG(cpu_library_results): api-error
  curandDestroyGenerator(generator);
  cudaFree(values);
}

__attribute__((noinline)) static cudaError_t returned(void *pointer) { return cudaFree(pointer); }

MODE(inspected_results) {
  int host, *device;
  static volatile cudaError_t stored;
  if (cudaSetDevice(99) == cudaSuccess) std::abort();
  if (cudaMalloc(&device, size_t(1) << 50) != cudaErrorMemoryAllocation) std::abort();
  if (returned(&host) == cudaSuccess) std::abort();
  stored = cudaFree(&host);
  std::fprintf(stderr, "%d %d\n", cuMemsetD8(8, 0, 4), stored);
}

MODE(fetched_errors) {
  int host;
  cudaFree(zeros(1));
  for (int i = 0; i < 3; ++i) cudaFree(&host), number<<<1, 2048>>>(nullptr);
  cudaGetLastError();
}

__global__ void await(volatile int *flag) {
  while (*flag == 0) {}
}

MODE(cpu_not_ready) {
  int *flag;
  cudaMallocHost(&flag, sizeof(int));
  *flag = 0;
  await<<<1, 1>>>(flag);
  cudaStreamQuery(nullptr);
  *static_cast<volatile int *>(flag) = 1;
  cudaFreeHost(flag);
}

MODE(cpu_timed_too_early) {
  int *flag;
  float ms;
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaMallocHost(&flag, sizeof(int));
  *flag = 0;
  cudaEventRecord(start);
  await<<<1, 1>>>(flag);
  cudaEventRecord(stop);
  cudaEventElapsedTime(&ms, start, stop);  // BUG(cpu_timed_too_early): api-error
  *static_cast<volatile int *>(flag) = 1;
  cudaFreeHost(flag);
}

MODE(cpu_forked_child) {
  int *device = zeros(1);
  if (fork() == 0) {
    cudaMemset(device, 0, sizeof(int));  // BUG(cpu_forked_child): api-error
    _exit(0);
  }
  wait(nullptr);
  cudaFree(device);
}

// For `run` and `profile`.
MODE(refused_often) {
  for (int i = 0; i < 1000; ++i) number<<<1, 2048>>>(nullptr);
  cudaGetLastError();
}

// Memory that is never freed.

MODE(pool_of_a_worker) {
  std::thread([] {
    int *device = zeros(64);
    static std::vector<int *> pool;
    pool.push_back(device);
  }).join();
}

MODE(lost) {
  int *device, *pinned, host[32] = {};
  cudaMalloc(&device, sizeof host);  // BUG(lost): leak
  cudaMallocHost(&pinned, sizeof host);  // BUG(lost): leak
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  number<<<1, 32>>>(device);
  cudaMemcpy(pinned, device, sizeof host, cudaMemcpyDeviceToHost);
}

MODE(lost_with_its_owner) {
  std::vector<int *> freed(8);
  cudaMalloc(&freed[5], 4);  // BUG(lost_with_its_owner): leak
  int **volatile leaked = new int *;
  cudaMalloc(leaked, 4);  // BUG(lost_with_its_owner): leak
  std::thread([] {
    int *device;
    cudaSetDevice(0);
    cudaMalloc(&device, 4);  // BUG(lost_with_its_owner): leak
  }).join();
}

MODE(lost_list) {
  int *inner, **outer;
  cudaMalloc(&inner, 4);  // BUG(lost_list): leak
  cudaMalloc(&outer, sizeof inner);  // BUG(lost_list): leak
  cudaMemcpy(outer, &inner, sizeof inner, cudaMemcpyHostToDevice);
}

__device__ int *kept;
__global__ void keep(int *pointer) { kept = pointer; }

MODE(pools) {
  static std::vector<int *> torn_down;
  thread_local std::map<int, int *> per_thread;
  static int *volatile interior = zeros(64) + 17;
  static int **volatile list = zeros<int *>(1);
  static auto *volatile large = new std::vector<int *>(1 << 20);
  torn_down.push_back(zeros(1));
  per_thread[0] = zeros(1);
  large->back() = zeros(1);
  int *inner = zeros(1);
  cudaMemcpy(list, &inner, sizeof inner, cudaMemcpyHostToDevice);
  keep<<<1, 1>>>(zeros(1));
  cudaDeviceSynchronize();
  std::thread([] {
    static std::vector<int *> in_another_heap;
    cudaSetDevice(0);
    in_another_heap.push_back(zeros(1));
  }).join();
}

MODE(held_by_a_caller_of_exit) {
  int *volatile device = zeros(1);
  std::exit(device == nullptr);
}

// The host's side of copies.

MODE(host_overruns) {
  int *device = zeros(1 << 20);
  char *small = static_cast<char *>(std::malloc(256));
  std::vector<char> large(1 << 20);
  cudaMemcpy(small, device, 1024, cudaMemcpyDeviceToHost);  // BUG(host_overruns): out-of-bounds
  cudaMemcpy(device, small, 1024, cudaMemcpyHostToDevice);  // BUG(host_overruns): out-of-bounds
  cudaMemcpyAsync(small + 200, device, 256, cudaMemcpyDeviceToHost);  // BUG(host_overruns): out-of-bounds
  cudaMemcpy(large.data(), device, 4 << 20, cudaMemcpyDeviceToHost);  // BUG(host_overruns): out-of-bounds
  cudaMemcpyFromSymbol(small + 255, table, sizeof table);  // BUG(host_overruns): out-of-bounds
  cudaMemcpy2D(small, 128, device, 64, 64, 4, cudaMemcpyDeviceToHost);  // BUG(host_overruns): out-of-bounds
  std::free(small);
  cudaFree(device);
}

MODE(host_copies_that_fit) {
  static int global[64];
  int *device = zeros(1 << 18), local[64];
  // Each element looks like the header of a small block.
  std::vector<size_t> headers(1 << 17, 0x21), few(32, 0x21);
  cudaMemcpy(device, headers.data() + 2, (1 << 20) - 16, cudaMemcpyHostToDevice);
  cudaMemcpy(few.data() + 2, device, 240, cudaMemcpyDeviceToHost);
  cudaMemcpy2D(few.data(), 64, device, 16, 16, 4, cudaMemcpyDeviceToHost);
  cudaMemcpy(global, device, sizeof global, cudaMemcpyDeviceToHost);
  cudaMemcpy(local, device, sizeof local, cudaMemcpyDeviceToHost);
  cudaFree(device);
}

MODE(freed_host_blocks) {
  int *device = zeros(1 << 18);
  void *volatile large = malloc(1 << 20), *volatile small = malloc(256);
  free(large);
  cudaMemcpy(large, device, 1 << 20, cudaMemcpyDeviceToHost);  // BUG(freed_host_blocks): use-after-free
  // The calls in between may give the block to softwarp itself.
  free(small);
  cudaFree(zeros(64));
  cudaMemcpy(small, device, 256, cudaMemcpyDeviceToHost);  // BUG(freed_host_blocks): use-after-free
  cudaFree(device);
}

MODE(cpu_registered_overrun) {
  int *device = zeros(1024);
  void *host = malloc(256);
  cudaHostRegister(host, 4096, 0);
  cudaMemcpy(host, device, 4096, cudaMemcpyDeviceToHost);  // BUG(cpu_registered_overrun): out-of-bounds
  cudaHostUnregister(host);
  cudaFree(device);
}

MODE(stale_host_pointer) {
  int *device = zeros(200);
  std::vector<int> values(200);
  int *volatile stale = values.data();
  values.resize(1000);
  cudaMemcpy(device, stale, 800, cudaMemcpyHostToDevice);  // BUG(stale_host_pointer): use-after-free
  cudaFree(device);
}

MODE(cpu_graph_outlives_vector) {
  int *device = zeros(32);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMemcpyAsync(device, std::vector<int>(32).data(), 128, cudaMemcpyHostToDevice, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&replay, graph);
  cudaGraphLaunch(replay, stream);  // BUG(cpu_graph_outlives_vector): use-after-free
  cudaFree(device);
}

MODE(overlap) {
  char *device = zeros<char>(1024);
  cudaMemcpy(device, device + 512, 512, cudaMemcpyDeviceToDevice);
  cudaMemcpy2D(device, 128, device + 64, 128, 64, 8, cudaMemcpyDeviceToDevice);
  cudaMemcpy(device, device + 511, 512, cudaMemcpyDeviceToDevice);  // BUG(overlap): overlapping-copy
  cudaFree(device);
}

MODE(downloads) {
  int *rows, *tail, *one, host[64];
  cudaMalloc(&rows, sizeof host), cudaMalloc(&tail, sizeof host), cudaMalloc(&one, sizeof(int));
  number<<<1, 20>>>(rows), number<<<1, 20>>>(rows + 32), number<<<1, 63>>>(tail);
  cudaMemcpy(host, rows, sizeof host, cudaMemcpyDeviceToHost);
  cudaMemcpy(host, tail, sizeof host, cudaMemcpyDeviceToHost);  // BUG(downloads): uninitialized-read
  cudaMemcpy(host, one, sizeof(int), cudaMemcpyDeviceToHost);  // BUG(downloads): uninitialized-read
  cudaFree(rows), cudaFree(tail), cudaFree(one);
}

// Pieces of a pool.

__global__ void fill(int *out) { out[threadIdx.x] = 1; }  // BUG(cpu_piece_overrun): out-of-bounds BUG(cpu_piece_freed): use-after-free
__global__ void fill_backwards(int *end) { end[-1 - int(threadIdx.x)] = 1; }

struct Pool {
  int *start = zeros(256), *next = start;
  int *take(int count) {
    softwarpPieceAllocated(next, count * sizeof(int));
    return (next += count) - count;
  }
  ~Pool() { cudaFree(start); }
};

MODE(cpu_pieces_used_well) {
  Pool pool;
  int *first = pool.take(32), *second = pool.take(64);
  fill_backwards<<<1, 32>>>(first + 32);
  fill<<<1, 64>>>(second);
  softwarpPieceFreed(second);
  cudaMemset(pool.start, 0, 256 * sizeof(int));
}

MODE(cpu_piece_overrun) {
  Pool pool;
  int *first = pool.take(32), *second = pool.take(64);
  fill<<<1, 33>>>(first);
  cudaMemset(second, 0, 65 * sizeof(int));  // BUG(cpu_piece_overrun): out-of-bounds
}

MODE(cpu_piece_freed) {
  Pool pool;
  int *piece = pool.take(32);
  softwarpPieceFreed(piece);
  fill<<<1, 32>>>(piece);
}

// Streams.

__global__ void produce(int *values) { values[threadIdx.x] = 1; }  // BUG(late_stream): stream-race BUG(cpu_value_too_early): stream-race BUG(used_before_allocation): stream-race
__global__ void consume(const int *values, int *out) { out[threadIdx.x] = values[threadIdx.x]; }  // BUG(late_stream): stream-race BUG(cpu_value_too_early): stream-race

static cudaStream_t new_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

MODE(late_stream) {
  int *values = zeros(64);
  cudaDeviceSynchronize();
  produce<<<1, 32>>>(values);
  consume<<<1, 32, 0, new_stream()>>>(values, values + 32);
  cudaFree(values);
}

MODE(used_before_allocation) {
  int *values;
  cudaMallocAsync(&values, 128, new_stream());  // BUG(used_before_allocation): stream-race
  produce<<<1, 32, 0, new_stream()>>>(values);
  cudaDeviceSynchronize();
  cudaFree(values);
}

// The wait is submitted before the write that ends it.
static void pass_by_value(bool is_too_early) {
  int *values = zeros(65);
  CUdeviceptr flag = CUdeviceptr(values + 64);
  cudaStream_t first = new_stream(), second = new_stream();
  cudaDeviceSynchronize();
  cuStreamWaitValue32(second, flag, 1, CU_STREAM_WAIT_VALUE_GEQ);
  consume<<<1, 32, 0, second>>>(values, values + 32);
  if (is_too_early) cuStreamWriteValue32(first, flag, 1, 0);
  produce<<<1, 32, 0, first>>>(values);
  if (!is_too_early) cuStreamWriteValue32(first, flag, 1, 0);
  cudaFree(values);
}

MODE(cpu_ordered_by_value) { pass_by_value(false); }
MODE(cpu_value_too_early) { pass_by_value(true); }

int main(int, char **argv) {
  modes.at(argv[1])();
  return 0;
}
