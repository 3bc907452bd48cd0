// Copies, frees, limits, stream and launch attributes, and managed memory: what cuda_runtime_api.h says is refused.
#include "probe.h"

__global__ void idle() {}
__global__ void take(void** out, size_t size) { *out = malloc(size); }
__global__ void maybe_take(void** out, int really) { if (really) *out = malloc(16); }
__global__ void take_all(int* count, size_t size) { while (*count < 1 << 20 && malloc(size)) ++*count; }
__global__ void speak() { printf("%s", ""); }
__device__ int variable[4];
static char host[1 << 16];
static const auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, H2H = cudaMemcpyHostToHost;
static cudaStream_t stream() { cudaStream_t s; cudaStreamCreate(&s); return s; }
static char* pages(int n, int access = PROT_READ | PROT_WRITE) { return (char*)mmap(nullptr, n * 4096, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0); }
static char* managed() { char* p; cudaMallocManaged(&p, 1 << 18); return p; }
static void* from_kernel() { void** out = dev<void*>(1); take<<<1, 1>>>(out, 64); return get(out); }
static void limit(cudaLimit which, size_t value) { size_t now = 0; show(cudaDeviceSetLimit(which, value)); cudaDeviceGetLimit(&now, which); printf(" %zu", now); }
static void launch_with(cudaLaunchAttribute a) { cudaLaunchConfig_t c = {dim3(4), dim3(32), 0, stream(), &a, 1}; show(cudaLaunchKernelEx(&c, idle)); }

PROBE("HostToDevice between device buffers") { show(cudaMemcpy(dev<char>(64), dev<char>(64), 64, H2D)); }
PROBE("DeviceToHost between device buffers") { show(cudaMemcpy(dev<char>(64), dev<char>(64), 64, D2H)); }
PROBE("HostToHost from device memory") { show(cudaMemcpy(host, dev<char>(64), 64, H2H)); }
PROBE("HostToHost to device memory") { show(cudaMemcpy(dev<char>(64), host, 64, H2H)); }
PROBE("DeviceToHost with the ends swapped") { show(cudaMemcpy(dev<char>(64), host, 64, D2H)); }
PROBE("HostToDevice with the ends swapped, pinned") { void* p; cudaMallocHost(&p, 64); show(cudaMemcpy(p, dev<char>(64), 64, H2D)); }
PROBE("2-D copy of one row with pitch below width") { show(cudaMemcpy2D(dev<char>(64), 16, host, 16, 64, 1, H2D)); }
PROBE("2-D copy of one row with pitch 0") { show(cudaMemcpy2D(dev<char>(64), 0, host, 0, 64, 1, H2D)); }
PROBE("3-D copy whose x and width pass the pitch") {
    cudaMemcpy3DParms p = {}; p.srcPtr = {host, 64, 64, 4}; p.dstPtr = {dev<char>(4096), 64, 64, 4}; p.dstPos = {32, 0, 0}; p.extent = {48, 2, 2}; p.kind = H2D; show(cudaMemcpy3D(&p));
}
PROBE("3-D copy whose y and height pass the slice") {
    cudaMemcpy3DParms p = {}; p.srcPtr = {host, 64, 64, 4}; p.dstPtr = {dev<char>(4096), 64, 64, 4}; p.dstPos = {0, 3, 0}; p.extent = {48, 2, 2}; p.kind = H2D; show(cudaMemcpy3D(&p));
}
PROBE("copy that runs past a registered range") { char* p = pages(2); cudaHostRegister(p, 4096, 0); show(cudaMemcpy(dev<char>(8192), p, 8192, H2D)); }
PROBE("copy that runs into a registered range") { char* p = pages(2); cudaHostRegister(p + 4096, 4096, 0); show(cudaMemcpy(dev<char>(8192), p, 8192, H2D)); }
PROBE("register read-only pages without the flag") { show(cudaHostRegister(pages(1, PROT_READ), 4096, 0)); }
PROBE("register pages that cannot be accessed") { show(cudaHostRegister(pages(1, PROT_NONE), 4096, 0)); }
PROBE("register ordinary pages as I/O memory") { show(cudaHostRegister(pages(1), 4096, cudaHostRegisterIoMemory)); }
PROBE("register two ranges in one page") { char* p = pages(1); show(cudaHostRegister(p, 1024, 0)); show(cudaHostRegister(p + 2048, 1024, 0)); }
PROBE("register pinned memory") { void* p; cudaMallocHost(&p, 4096); show(cudaHostRegister(p, 4096, 0)); }
PROBE("cudaFree of pinned memory") { void* p; cudaMallocHost(&p, 64); show(cudaFree(p)); }
PROBE("cudaFreeAsync of cudaMalloc memory") { show(cudaFreeAsync(dev<char>(64), stream())); }
PROBE("cudaFreeAsync of managed memory") { show(cudaFreeAsync(managed(), stream())); }
PROBE("batch of copies in the legacy stream") {
    void *to = dev<char>(64), *from = host; size_t size = 64, index = 0; cudaMemcpyAttributes a = {}; a.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    show(cudaMemcpyBatchAsync(&to, &from, &size, 1, &a, &index, 1, 0));
}
PROBE("batch of copies with no access order") {
    void *to = dev<char>(64), *from = host; size_t size = 64, index = 0; cudaMemcpyAttributes a = {};
    show(cudaMemcpyBatchAsync(&to, &from, &size, 1, &a, &index, 1, stream()));
}
PROBE("attach managed memory to the legacy stream") { show(cudaStreamAttachMemAsync(0, managed(), 0, cudaMemAttachSingle)); }
PROBE("prefetch 0 bytes") { show(cudaMemPrefetchAsync(managed(), 0, {cudaMemLocationTypeDevice, 0}, 0)); }
PROBE("prefetch to NUMA node 999") { show(cudaMemPrefetchAsync(managed(), 4096, {cudaMemLocationTypeHostNuma, 999}, 0)); }
PROBE("prefetch past the end, within the page") { char* p; cudaMallocManaged(&p, 100); show(cudaMemPrefetchAsync(p, 128, {cudaMemLocationTypeDevice, 0}, 0)); }
PROBE("advice on 16 bytes covers their page") {
    char* p = managed(); int v = 7; cudaMemAdvise(p, 16, cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0});
    show(cudaMemRangeGetAttribute(&v, 4, cudaMemRangeAttributeReadMostly, p + 1024, 16)); printf(" %d", v);
}
PROBE("accessed-by advice for a NUMA node") { show(cudaMemAdvise(managed(), 4096, cudaMemAdviseSetAccessedBy, {cudaMemLocationTypeHostNuma, 0})); }
PROBE("access policy window of 1 GiB") {
    cudaStreamAttrValue v = {}; v.accessPolicyWindow = {dev<char>(64), 1 << 30, 0.5f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
    show(cudaStreamSetAttribute(stream(), cudaStreamAttributeAccessPolicyWindow, &v));
}
PROBE("access policy window with hit ratio 2") {
    cudaStreamAttrValue v = {}; v.accessPolicyWindow = {dev<char>(64), 64, 2.f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
    show(cudaStreamSetAttribute(stream(), cudaStreamAttributeAccessPolicyWindow, &v));
}
PROBE("access policy window whose misses persist") {
    cudaStreamAttrValue v = {}; v.accessPolicyWindow = {dev<char>(64), 64, .5f, cudaAccessPropertyPersisting, cudaAccessPropertyPersisting};
    show(cudaStreamSetAttribute(stream(), cudaStreamAttributeAccessPolicyWindow, &v));
}
PROBE("priority set as an attribute") { cudaStream_t s = stream(); cudaStreamAttrValue v = {}; v.priority = -3; int p = 7; show(cudaStreamSetAttribute(s, cudaStreamAttributePriority, &v)); cudaStreamGetPriority(s, &p); printf(" %d", p); }
PROBE("launch with a timed programmatic event") { cudaLaunchAttribute a = {cudaLaunchAttributeProgrammaticEvent}; cudaEventCreate(&a.val.programmaticEvent.event); launch_with(a); }
PROBE("launch with carveout 500") { cudaLaunchAttribute a = {cudaLaunchAttributePreferredSharedMemoryCarveout}; a.val.sharedMemCarveout = 500; launch_with(a); }
PROBE("launch with a preferred cluster and no cluster") { cudaLaunchAttribute a = {cudaLaunchAttributePreferredClusterDimension}; a.val.preferredClusterDim = {2, 1, 1}; launch_with(a); }
PROBE("launch with a cluster of 2, 0, 0") { cudaLaunchAttribute a = {cudaLaunchAttributeClusterDimension}; a.val.clusterDim = {2, 0, 0}; launch_with(a); }
PROBE("launch with a stream's attribute") { cudaLaunchAttribute a = {cudaLaunchAttributeSynchronizationPolicy}; a.val.syncPolicy = cudaSyncPolicySpin; launch_with(a); }
PROBE("L2 fetch granularity 17") { limit(cudaLimitMaxL2FetchGranularity, 17); limit(cudaLimitMaxL2FetchGranularity, 64); }
PROBE("heap of 1000 bytes") { limit(cudaLimitMallocHeapSize, 1000); limit(cudaLimitMallocHeapSize, 8 << 20); }
PROBE("printf buffer of 1000 bytes") { limit(cudaLimitPrintfFifoSize, 1000); }
PROBE("printf buffer set after a kernel printed") { speak<<<1, 1>>>(); cudaDeviceSynchronize(); show(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20)); }
PROBE("heap set after a kernel that could allocate") { maybe_take<<<1, 1>>>(dev<void*>(1), 0); cudaDeviceSynchronize(); show(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20)); }
PROBE("copy from a kernel's malloc") { show(cudaMemcpy(host, from_kernel(), 64, D2H)); }
PROBE("fill of a kernel's malloc") { show(cudaMemset(from_kernel(), 0, 64)); }
PROBE("cudaFree of a kernel's malloc") { show(cudaFree(from_kernel())); }
FRESH("a kernel's malloc of the whole 8 MiB heap") { void** out = dev<void*>(1); take<<<1, 1>>>(out, 8 << 20); printf(" %s", get(out) ? "given" : "null"); }
FRESH("blocks of 1 KiB in the default heap") { int* n = dev<int>(1); take_all<<<1, 1>>>(n, 1024); printf(" %d", get(n)); }
FRESH("heap of 1 TiB") { show(cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t(1) << 40)); }
