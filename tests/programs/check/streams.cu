// Order between streams, graphs and the host.
#include "scenario.h"

__global__ void produce(int *values) { values[threadIdx.x] = 1; }
__global__ void consume(const int *values, int *out) {
  out[threadIdx.x] = values[threadIdx.x];  // BUG(graph_edge): stream-race BUG(non_blocking_stream): stream-race
}

struct Streams {
  cudaStream_t first, second;
  cudaEvent_t fork, join;
  explicit Streams(unsigned flags = cudaStreamDefault) {
    cudaStreamCreateWithFlags(&first, flags), cudaStreamCreateWithFlags(&second, flags);
    cudaEventCreate(&fork), cudaEventCreate(&join);
  }
  ~Streams() {
    cudaStreamDestroy(first), cudaStreamDestroy(second);
    cudaEventDestroy(fork), cudaEventDestroy(join);
  }
};

SCENARIO(non_blocking_stream) {
  Streams streams(broken ? cudaStreamNonBlocking : cudaStreamDefault);
  int *values = zeros(32), *out = blank(32);
  produce<<<1, 32>>>(values);
  consume<<<1, 32, 0, streams.first>>>(values, out);
}

SCENARIO(graph_edge) {
  Streams streams;
  int *values = zeros(32), *out = blank(32);
  cudaStreamBeginCapture(streams.first, cudaStreamCaptureModeGlobal);
  if (broken) cudaEventRecord(streams.fork, streams.first);
  produce<<<1, 32, 0, streams.first>>>(values);
  if (!broken) cudaEventRecord(streams.fork, streams.first);
  cudaStreamWaitEvent(streams.second, streams.fork);
  consume<<<1, 32, 0, streams.second>>>(values, out);
  cudaEventRecord(streams.join, streams.second);
  cudaStreamWaitEvent(streams.first, streams.join);
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamEndCapture(streams.first, &graph);
  cudaGraphInstantiate(&runnable, graph);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(runnable, streams.first);
  cudaStreamSynchronize(streams.first);
  cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph);
}

SCENARIO(overlapping_chunks) {
  Streams streams;
  int *values = zeros(64);
  produce<<<1, 32, 0, streams.first>>>(values);
  cudaMemsetAsync(values + 32 - broken, 0, 32 * sizeof(int), streams.second);  // BUG(overlapping_chunks): stream-race
}

SCENARIO(managed_read_early) {
  int *values;
  cudaMallocManaged(&values, 64 * sizeof(int));
  values[40] = 1;
  produce<<<1, 32>>>(values);
  if (!broken) cudaDeviceSynchronize();
  volatile int first = values[0];  // BUG(managed_read_early): stream-race
  cudaFree(values);
}

SCENARIO(query_or_callback) {
  static int seen;
  Streams streams;
  int *pinned;
  cudaMallocHost(&pinned, 32 * sizeof(int));
  produce<<<1, 32, 0, streams.first>>>(pinned);
  if (!broken) cudaLaunchHostFunc(streams.first, [](void *values) { seen = *static_cast<int *>(values); }, pinned);
  while (cudaStreamQuery(broken ? streams.second : streams.first) == cudaErrorNotReady) {}
  pinned[1] = seen;  // BUG(query_or_callback): stream-race
  cudaFreeHost(pinned);
}

SCENARIO(copy_after_free) {
  int *values, host[4] = {};
  cudaMalloc(&values, sizeof host);
  if (broken) cudaFree(values);
  cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);  // BUG(copy_after_free): use-after-free
  if (!broken) cudaFree(values);
}

SCENARIO(pitched_copy) {
  char *image = blank<char>(4 * 512), host[4 * 512];
  cudaMemset2D(image, 512, 0, 100, broken ? 3 : 4);
  cudaMemcpy2D(host, 512, image, 512, 100, 4, cudaMemcpyDeviceToHost);  // BUG(pitched_copy): uninitialized-read
}
