// Calls made while a stream is being captured. Each line: the call's result, then cudaStreamEndCapture's.
#include "probe.h"

#include <pthread.h>
__global__ void bump(int* p) { ++*p; }
__device__ int variable;
static cudaStream_t s, other; static cudaEvent_t done, later; static int *d, *pinned, *managed, value;
static void prepare() {
    if (s) return;
    cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking); cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    d = dev<int>(256); cudaMallocHost(&pinned, 64); cudaMallocManaged(&managed, 4096); cudaEventCreate(&done); cudaEventCreate(&later);
    bump<<<1, 1, 0, other>>>(d); cudaEventRecord(done, other); cudaEventRecord(later, other); cudaMemcpyToSymbol(variable, &value, 4); cudaDeviceSynchronize();
}
template <class Call> static void during(Call call, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    prepare();
    cudaGraph_t graph;
    cudaStreamBeginCapture(s, mode);
    bump<<<1, 1, 0, s>>>(d);
    show(call());
    show(cudaStreamEndCapture(s, &graph));
}
#define DURING(...) during([&] { return __VA_ARGS__; })
static cudaError_t in_thread(cudaError_t (*call)()) {
    pthread_t thread; void* result;
    pthread_create(&thread, nullptr, [](void* f) { cudaSetDevice(0); return (void*)(long)((cudaError_t (*)())f)(); }, (void*)call);
    pthread_join(thread, &result);
    return (cudaError_t)(long)result;
}
static cudaGraph_t small_graph() { prepare(); cudaGraph_t g; cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); bump<<<1, 1, 0, s>>>(d); cudaStreamEndCapture(s, &g); return g; }
PROBE("synchronize another stream") { DURING(cudaStreamSynchronize(other)); }
PROBE("query another stream") { DURING(cudaStreamQuery(other)); }
PROBE("query an unrelated event") { DURING(cudaEventQuery(done)); }
PROBE("synchronize an unrelated event") { DURING(cudaEventSynchronize(done)); }
PROBE("time two unrelated events") { float ms; DURING(cudaEventElapsedTime(&ms, done, later)); }
PROBE("another thread queries an unrelated event") { DURING(in_thread([] { return cudaEventQuery(done); })); }
PROBE("another thread synchronizes another stream") { DURING(in_thread([] { return cudaStreamSynchronize(other); })); }
PROBE("the same in thread-local mode") { during([] { return in_thread([] { return cudaStreamSynchronize(other); }); }, cudaStreamCaptureModeThreadLocal); }
PROBE("synchronize the legacy stream") { DURING(cudaStreamSynchronize(0)); }
PROBE("blocking copy to the host") { DURING(cudaMemcpy(&value, d, 4, cudaMemcpyDeviceToHost)); }
PROBE("blocking copy to the device") { DURING(cudaMemcpy(d, &value, 4, cudaMemcpyHostToDevice)); }
PROBE("blocking copy to a symbol") { DURING(cudaMemcpyToSymbol(variable, &value, 4)); }
PROBE("blocking fill") { DURING(cudaMemset(d, 0, 4)); }
PROBE("async copy to pageable memory in another stream") { DURING(cudaMemcpyAsync(&value, d, 4, cudaMemcpyDeviceToHost, other)); }
PROBE("cudaFree(0)") { DURING(cudaFree(0)); }
PROBE("cudaMalloc of 0 bytes") { void* p; DURING(cudaMalloc(&p, 0)); }
PROBE("cudaMallocAsync in another stream") { void* p; DURING(cudaMallocAsync(&p, 64, other)); }
PROBE("cudaFreeAsync in another stream") { void* p; prepare(); cudaMallocAsync(&p, 64, other); DURING(cudaFreeAsync(p, other)); }
PROBE("cudaFreeAsync of memory from before the capture") { void* p; prepare(); cudaMallocAsync(&p, 64, s); cudaStreamSynchronize(s); DURING(cudaFreeAsync(p, s)); }
PROBE("prefetch in the captured stream") { cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}; DURING(cudaMemPrefetchAsync(managed, 4096, gpu, 0, s)); }
PROBE("cudaStreamGetFlags") { unsigned f; DURING(cudaStreamGetFlags(s, &f)); }
PROBE("cudaStreamGetPriority") { int p; DURING(cudaStreamGetPriority(s, &p)); }
PROBE("cudaStreamGetId") { unsigned long long id; DURING(cudaStreamGetId(s, &id)); }
PROBE("cudaStreamGetDevice") { int n; DURING(cudaStreamGetDevice(s, &n)); }
PROBE("cudaDeviceSetLimit") { DURING(cudaDeviceSetLimit(cudaLimitStackSize, 2048)); }
PROBE("cudaMemGetInfo") { size_t a, b; DURING(cudaMemGetInfo(&a, &b)); }
PROBE("cudaGraphInstantiate") { cudaGraph_t g = small_graph(); cudaGraphExec_t e; DURING(cudaGraphInstantiate(&e, g, 0)); }
PROBE("cudaGraphLaunch in the captured stream") { cudaGraphExec_t e; cudaGraphInstantiate(&e, small_graph(), 0); DURING(cudaGraphLaunch(e, s)); }
PROBE("cudaGraphExecDestroy") { cudaGraphExec_t e; cudaGraphInstantiate(&e, small_graph(), 0); DURING(cudaGraphExecDestroy(e)); }
PROBE("cudaCreateTextureObject") {
    prepare(); cudaResourceDesc r = {}; cudaTextureDesc t = {}; cudaTextureObject_t o;
    r.resType = cudaResourceTypeLinear; r.res.linear = {d, cudaCreateChannelDesc<int>(), 1024};
    DURING(cudaCreateTextureObject(&o, &r, &t, nullptr));
}
PROBE("a refused launch") { DURING((bump<<<1, 2000, 0, s>>>(d), cudaGetLastError())); }
PROBE("a refused copy") { DURING(cudaMemcpyAsync(d, pinned, 1 << 20, cudaMemcpyHostToDevice, s)); }
