// flags: -lcuda -lcublas -lcurand
// Which calls invalidate a capture. Each line: the call's status and cudaStreamEndCapture's, in global mode and then in
// relaxed mode. `s` is the captured stream.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <curand.h>

#include "probe.h"

__global__ void bump(int* p) { ++*p; }
__global__ void never_launched() {}
__device__ int variable;
static const char* PTX = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n";
static const size_t CHUNK = 2 << 20;
static const cudaMemLocation GPU = {cudaMemLocationTypeDevice, 0};
static const cudaChannelFormatDesc FLOATS = {32, 0, 0, 0, cudaChannelFormatKindFloat};
static cudaStream_t s, other;
static int *d, *pinned, *managed, value;
static size_t size;
static void* p;

static cudaGraph_t graph(cudaGraphNode_t* out = nullptr) {
    cudaGraph_t g; cudaGraphNode_t n; cudaMemsetParams fill = {d, 0, 0, 1, 4, 1};
    cudaGraphCreate(&g, 0); cudaGraphAddMemsetNode(out ? out : &n, g, nullptr, 0, &fill);
    return g;
}
static cudaGraphExec_t exec(cudaGraph_t g = graph()) { cudaGraphExec_t e; cudaGraphInstantiate(&e, g, 0); return e; }
static cudaArray_t array() { cudaArray_t a; cudaMallocArray(&a, &FLOATS, 8, 8, cudaArraySurfaceLoadStore); return a; }
static cudaResourceDesc resource() { cudaResourceDesc r = {}; r.res.array.array = array(); return r; }
static cudaTextureObject_t texture() { cudaTextureObject_t t; cudaTextureDesc how = {}; auto r = resource(); cudaCreateTextureObject(&t, &r, &how, nullptr); return t; }
static cudaMemPoolProps pool_properties() { cudaMemPoolProps props = {}; props.allocType = cudaMemAllocationTypePinned; props.location = GPU; return props; }
static cudaMemPool_t pool() { cudaMemPool_t made; auto props = pool_properties(); cudaMemPoolCreate(&made, &props); return made; }
static CUmodule module() { CUmodule m; cuModuleLoadData(&m, PTX); return m; }
static CUlibrary library() { CUlibrary l; cuLibraryLoadData(&l, PTX, 0, 0, 0, 0, 0, 0); return l; }
static CUmemAllocationProp physical_properties() { CUmemAllocationProp props = {}; props.type = CU_MEM_ALLOCATION_TYPE_PINNED; props.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}; return props; }
static CUmemGenericAllocationHandle physical() { CUmemGenericAllocationHandle h; auto props = physical_properties(); cuMemCreate(&h, CHUNK, &props, 0); return h; }
static CUdeviceptr reserved() { CUdeviceptr a; cuMemAddressReserve(&a, CHUNK, 0, 0, 0); return a; }
static CUdeviceptr mapped() { CUdeviceptr a = reserved(); cuMemMap(a, CHUNK, 0, physical(), 0); return a; }
static cublasHandle_t blas() { cublasHandle_t h; cublasCreate(&h); cublasSetStream(h, s); return h; }
static curandGenerator_t generator(curandRngType_t type) { curandGenerator_t g; curandCreateGenerator(&g, type); curandSetStream(g, s); return g; }

template <class Call> static void during(cudaStreamCaptureMode mode, Call call) {
    cudaGraph_t captured;
    cudaDeviceSynchronize();
    cudaStreamBeginCapture(s, mode);
    bump<<<1, 1, 0, s>>>(d);
    printf(" %d", (int)call());
    printf(" %d", cudaStreamEndCapture(s, &captured));
    cudaGetLastError();
}
static void prepare() {
    if (s) return;
    cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking); cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    d = dev<int>(256); cudaMallocHost(&pinned, 64); cudaMallocManaged(&managed, 4096); bump<<<1, 1>>>(d);
}
// The setup runs before each of the two captures.
#define WITH(setup, ...) PROBE(#__VA_ARGS__) { prepare(); for (int mode = 0; mode <= 2; mode += 2) { setup; during((cudaStreamCaptureMode)mode, [&] { return __VA_ARGS__; }); } }
#define CALL(...) WITH(, __VA_ARGS__)

CALL(cudaDeviceSynchronize())
CALL(cudaSetDevice(0))
CALL(cudaSetDeviceFlags(0))
CALL(cudaDeviceGetLimit(&size, cudaLimitStackSize))
CALL(cudaDeviceSetLimit(cudaLimitStackSize, 1024))
CALL(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 64))
CALL(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8 << 20))
CALL(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 0))
CALL(cudaDeviceSetCacheConfig(cudaFuncCachePreferNone))
CALL(cudaCtxResetPersistingL2Cache())
CALL(cudaProfilerStop())
WITH(cudaDeviceProp properties, cudaGetDeviceProperties(&properties, 0))
CALL(cudaDeviceGetStreamPriorityRange(&value, &value))
CALL(cudaMallocPitch(&p, &size, 64, 2))
CALL(cudaMallocManaged(&p, 64))
CALL(cudaMallocHost(&p, 64))
CALL(cudaMallocHost(&p, 0))
CALL(cudaFreeHost(nullptr))
CALL(cuMemFree(0))
WITH(cudaMallocHost(&p, 64), cudaFreeHost(p))
WITH(cudaMalloc(&p, 64), cudaFree(p))
WITH(p = aligned_alloc(4096, 4096), cudaHostRegister(p, 4096, 0))
WITH(p = aligned_alloc(4096, 4096); cudaHostRegister(p, 4096, 0), cudaHostUnregister(p))
CALL(cudaHostGetDevicePointer(&p, pinned, 0))
CALL(cudaGetSymbolAddress(&p, variable))
CALL(cudaMemAdvise(managed, 4096, cudaMemAdviseSetReadMostly, GPU))
CALL(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeReadMostly, managed, 4096))
CALL(cudaMemPrefetchAsync(managed, 4096, GPU, 0, other))
CALL(cudaStreamAttachMemAsync(s, managed, 0, cudaMemAttachGlobal))
CALL(cudaStreamAttachMemAsync(other, managed, 0, cudaMemAttachGlobal))
CALL(cudaMemcpyPeerAsync(d, 0, d + 8, 0, 4, s))
CALL(cudaMemcpyPeer(d, 0, d + 8, 0, 4))
CALL(cudaMemcpyAsync(&value, d, 4, cudaMemcpyDeviceToHost, s))
WITH(cudaArray_t a, cudaMallocArray(&a, &FLOATS, 8, 8))
WITH(auto a = array(), cudaFreeArray(a))
CALL(cudaFreeArray(nullptr))
WITH(auto a = array(), cudaMemcpy2DToArrayAsync(a, 0, 0, d, 32, 32, 2, cudaMemcpyDeviceToDevice, s))
WITH(auto t = texture(), cudaDestroyTextureObject(t))
WITH(auto r = resource(); cudaSurfaceObject_t o, cudaCreateSurfaceObject(&o, &r))
WITH(auto r = resource(); cudaSurfaceObject_t o; cudaCreateSurfaceObject(&o, &r), cudaDestroySurfaceObject(o))
WITH(auto t = texture(); cudaResourceDesc r, cudaGetTextureObjectResourceDesc(&r, t))
WITH(cudaMemPool_t made; auto props = pool_properties(), cudaMemPoolCreate(&made, &props))
WITH(auto made = pool(), cudaMemPoolDestroy(made))
WITH(auto made = pool(), cudaMemPoolTrimTo(made, 0))
WITH(auto made = pool(); size = 0, cudaMemPoolSetAttribute(made, cudaMemPoolAttrReleaseThreshold, &size))
WITH(auto made = pool(), cudaMemPoolGetAttribute(made, cudaMemPoolAttrUsedMemCurrent, &size))
WITH(auto made = pool(); cudaMemAccessDesc access; access.location = GPU; access.flags = cudaMemAccessFlagsProtReadWrite, cudaMemPoolSetAccess(made, &access, 1))
WITH(auto made = pool(), cudaMallocFromPoolAsync(&p, 64, made, other))
WITH(auto made = pool(), cudaMallocFromPoolAsync(&p, 64, made, s))
WITH(cudaMemPool_t made, cudaDeviceGetDefaultMemPool(&made, 0))
WITH(cudaMemPool_t made; cudaDeviceGetDefaultMemPool(&made, 0), cudaDeviceSetMemPool(0, made))
CALL(cudaDeviceGraphMemTrim(0))
CALL(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &size))
WITH(cudaStream_t made, cudaStreamCreate(&made))
WITH(cudaStream_t made; cudaStreamCreate(&made), cudaStreamDestroy(made))
CALL(cudaStreamQuery(s))
CALL(cudaStreamQuery(other))
WITH(unsigned flags, cudaStreamGetFlags(other, &flags))
WITH(unsigned long long id, cudaStreamGetId(other, &id))
CALL(cudaStreamGetDevice(other, &value))
WITH(CUcontext context, cuStreamGetCtx(s, &context))
WITH(cudaStreamAttrValue v, cudaStreamGetAttribute(s, cudaStreamAttributePriority, &v))
WITH(cudaStreamAttrValue v = {}, cudaStreamSetAttribute(s, cudaStreamAttributeAccessPolicyWindow, &v))
CALL(cudaStreamCopyAttributes(s, other))
CALL(cudaStreamAddCallback(other, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0))
CALL(cudaStreamAddCallback(s, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0))
CALL(cuStreamWaitValue32(s, (CUdeviceptr)d, 0, CU_STREAM_WAIT_VALUE_GEQ))
WITH(cudaEvent_t e, cudaEventCreate(&e))
WITH(cudaEvent_t e; cudaEventCreate(&e), cudaEventDestroy(e))
WITH(cudaEvent_t e; cudaEventCreate(&e), cudaEventQuery(e))
WITH(cudaFuncAttributes a, cudaFuncGetAttributes(&a, never_launched))
CALL(cudaFuncSetAttribute(bump, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024))
CALL(cudaFuncSetCacheConfig(bump, cudaFuncCachePreferNone))
CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, bump, 32, 0))
WITH(void* arguments[] = {&d}, cudaLaunchCooperativeKernel((void*)bump, 1, 1, arguments, 0, s))
WITH(void* arguments[] = {&d}, cudaLaunchKernel((void*)bump, 1, 2000, arguments, 0, other))
WITH(void* arguments[] = {&d}, cudaLaunchKernel(nullptr, 1, 1, arguments, 0, s))
WITH(CUmodule m, cuModuleLoadData(&m, PTX))
WITH(auto m = module(), cuModuleUnload(m))
WITH(auto m = module(); CUfunction f, cuModuleGetFunction(&f, m, "k"))
WITH(CUlibrary l, cuLibraryLoadData(&l, PTX, 0, 0, 0, 0, 0, 0))
WITH(auto l = library(), cuLibraryUnload(l))
WITH(auto l = library(); CUkernel k, cuLibraryGetKernel(&k, l, "k"))
WITH(cudaGraph_t g, cudaGraphCreate(&g, 0))
WITH(auto g = graph(), cudaGraphDestroy(g))
WITH(auto g = graph(); cudaGraph_t clone, cudaGraphClone(&clone, g))
WITH(auto g = graph(); cudaGraphExec_t e, cudaGraphInstantiate(&e, g, 0))
WITH(auto e = exec(), cudaGraphExecDestroy(e))
WITH(auto e = exec(), cudaGraphLaunch(e, other))
WITH(auto e = exec(), cudaGraphUpload(e, other))
WITH(auto e = exec(), cudaGraphUpload(e, s))
WITH(auto e = exec(); auto g = graph(); cudaGraphExecUpdateResultInfo info, cudaGraphExecUpdate(e, g, &info))
WITH(cudaGraphNode_t n; auto e = exec(graph(&n)), cudaGraphNodeSetEnabled(e, n, 0))
WITH(cudaGraphNode_t n; auto e = exec(graph(&n)); cudaMemsetParams fill; cudaGraphMemsetNodeGetParams(n, &fill), cudaGraphExecMemsetNodeSetParams(e, n, &fill))
WITH(auto g = graph(); cudaGraphNode_t n; cudaMemAllocNodeParams a = {}; a.bytesize = 64; a.poolProps = pool_properties(), cudaGraphAddMemAllocNode(&n, g, nullptr, 0, &a))
WITH(CUdeviceptr a, cuMemAddressReserve(&a, CHUNK, 0, 0, 0))
WITH(auto a = reserved(), cuMemAddressFree(a, CHUNK))
WITH(CUmemGenericAllocationHandle h; auto props = physical_properties(), cuMemCreate(&h, CHUNK, &props, 0))
WITH(auto h = physical(), cuMemRelease(h))
WITH(auto a = reserved(); auto h = physical(), cuMemMap(a, CHUNK, 0, h, 0))
WITH(auto a = mapped(), cuMemUnmap(a, CHUNK))
WITH(auto a = mapped(); CUmemAccessDesc access; access.location = physical_properties().location; access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE, cuMemSetAccess(a, CHUNK, &access, 1))
WITH(cublasHandle_t h, cublasCreate(&h))
WITH(auto h = blas(), cublasDestroy(h))
WITH(auto h = blas(); float one = 1; auto f = (float*)d, cublasSgemm(h, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, f, 4, f, 4, &one, f + 64, 4))
WITH(auto h = blas(), cublasIsamax(h, 4, (float*)d, 1, &value))
WITH(auto h = blas(); float norm, cublasSnrm2(h, 4, (float*)d, 1, &norm))
WITH(auto h = blas(); cublasSetStream(h, other); float sum, cublasSasum(h, 4, (float*)d, 1, &sum))
WITH(auto h = blas(); cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE), cublasSasum(h, 4, (float*)d, 1, (float*)d + 8))
WITH(curandGenerator_t g, curandCreateGenerator(&g, CURAND_RNG_PSEUDO_XORWOW))
WITH(auto philox = generator(CURAND_RNG_PSEUDO_PHILOX4_32_10), curandGenerate(philox, (unsigned*)d, 64))
WITH(auto mrg = generator(CURAND_RNG_PSEUDO_MRG32K3A), curandGenerate(mrg, (unsigned*)d, 64))
WITH(auto sobol = generator(CURAND_RNG_QUASI_SOBOL32), curandGenerate(sobol, (unsigned*)d, 64))
WITH(auto used = generator(CURAND_RNG_PSEUDO_XORWOW); curandGenerateSeeds(used), curandGenerate(used, (unsigned*)d, 64))
WITH(auto reseeded = generator(CURAND_RNG_PSEUDO_XORWOW); curandGenerateSeeds(reseeded); curandSetPseudoRandomGeneratorSeed(reseeded, 5), curandGenerate(reseeded, (unsigned*)d, 64))
WITH(auto used = generator(CURAND_RNG_PSEUDO_XORWOW); curandGenerateSeeds(used), curandDestroyGenerator(used))
