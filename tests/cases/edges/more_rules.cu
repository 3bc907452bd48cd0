// flags: -lcuda -lcurand
// Further rules that the headers state, each beside a neighbour that is legal. Statuses are printed as numbers.
#include <cuda.h>
#include <curand.h>

#include <initializer_list>

#include "probe.h"

static void code(int status) { printf(" %d", status); cudaGetLastError(); }
__global__ void idle() {}
__global__ void other_idle() {}
__global__ void put(int* p) { *p = 5; }
__global__ void fetch(int* out, int* p) { *out = *p; }
__global__ void take(void** out, size_t size) { *out = malloc(size); }
__global__ void read_shared(int* out, int i) { extern __shared__ int dynamic[]; *out = ((volatile int*)dynamic)[i]; }
static const cudaMemLocation GPU = {cudaMemLocationTypeDevice, 0};
static const size_t CHUNK = 2 << 20;
static char host[1 << 16];
static cudaStream_t stream() { cudaStream_t s; cudaStreamCreate(&s); return s; }
static cudaEvent_t event(unsigned flags) { cudaEvent_t e; cudaEventCreateWithFlags(&e, flags); return e; }

static void limit(cudaLimit which, std::initializer_list<size_t> values) { for (size_t value : values) { size_t now = 0; code(cudaDeviceSetLimit(which, value)); cudaDeviceGetLimit(&now, which); printf(":%zu", now); } }
PROBE("heap sizes") { limit(cudaLimitMallocHeapSize, {0, 5000001, 20 << 20, 8 << 20}); }
PROBE("printf buffer sizes") { limit(cudaLimitPrintfFifoSize, {0, 600001, 1 << 20, 3000001}); }
PROBE("stack sizes") { limit(cudaLimitStackSize, {0, 1, 1000, 4097, 1024}); }
PROBE("L2 fetch granularities") { limit(cudaLimitMaxL2FetchGranularity, {0, 128, 129, 64}); }
PROBE("unknown limit") { size_t now; code(cudaDeviceSetLimit((cudaLimit)50, 0)); code(cudaDeviceGetLimit(&now, (cudaLimit)50)); }
PROBE("more valid devices than there are") { int list[2] = {}; code(cudaSetValidDevices(list, 2)); }
FRESH("a kernel's malloc of 4, 6, 7 and 7.9 MiB") { void** out = dev<void*>(1); for (double mib : {7.9, 7.0, 6.0, 4.0}) { take<<<1, 1>>>(out, mib * 1048576); printf(" %d", get(out) != nullptr); if (get(out)) break; } }
FRESH("the heap set to its own size after use") { take<<<1, 1>>>(dev<void*>(1), 16); code(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8 << 20)); code(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 1 << 20)); }
FRESH("the heap set after a kernel that does not allocate") { idle<<<1, 1>>>(); code(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20)); }
PROBE("copies with a kernel's malloc") { void** out = dev<void*>(1); take<<<1, 1>>>(out, 64); void* p = get(out); code(cudaMemcpy(p, host, 64, cudaMemcpyHostToDevice)); code(cudaMemcpy(dev<char>(64), p, 64, cudaMemcpyDeviceToDevice)); }

static void launch_with(std::initializer_list<cudaLaunchAttribute> list) { cudaLaunchConfig_t c = {dim3(4), dim3(32), 0, stream(), (cudaLaunchAttribute*)list.begin(), (unsigned)list.size()}; code(cudaLaunchKernelEx(&c, idle)); }
static cudaLaunchAttribute attribute(int id, int x, int y = 0, int z = 0) { cudaLaunchAttribute a = {(cudaLaunchAttributeID)id}; int v[] = {x, y, z}; memcpy(&a.val, v, sizeof v); return a; }
PROBE("launch attributes 0 to 18, all zeros") { for (int id = 0; id <= 18; id++) launch_with({attribute(id, 0)}); }
PROBE("cluster policies") { for (int v : {1, 2, 3}) launch_with({attribute(5, v)}); }
PROBE("sync domains") { for (int v : {1, 2}) launch_with({attribute(10, v)}); for (int v : {0x100, 0x303, 0x404}) launch_with({attribute(9, v)}); }
PROBE("carveouts") { for (int v : {-2, -1, 100, 101}) launch_with({attribute(14, v)}); }
PROBE("preferred clusters of 2, 3, 4 and 8 for clusters of 2") { for (int v : {2, 3, 4, 8}) launch_with({attribute(4, 2, 1, 1), attribute(11, v, 1, 1)}); }
PROBE("cooperative clusters") { launch_with({attribute(4, 2, 1, 1), attribute(2, 1)}); }
PROBE("events of a launch: timed, untimed, interprocess") {
    for (int id : {7, 12}) for (unsigned flags : {0, 2, 6}) { auto a = attribute(id, 0); a.val.programmaticEvent.event = event(flags); launch_with({a}); }
}
static void stream_attribute(cudaLaunchAttribute a) { code(cudaStreamSetAttribute(stream(), a.id, &a.val)); }
PROBE("stream attributes 0 to 16, all zeros") { for (int id = 0; id <= 16; id++) stream_attribute(attribute(id, 0)); }
PROBE("synchronization policies") { for (int v : {1, 4, 5}) stream_attribute(attribute(3, v)); }
PROBE("a priority out of range") { auto s = stream(); auto a = attribute(8, -99); int now; code(cudaStreamSetAttribute(s, a.id, &a.val)); cudaStreamGetPriority(s, &now); printf(" %d", now); }
PROBE("attributes copied with the priority") { cudaStream_t from, to = stream(); int now; cudaStreamCreateWithPriority(&from, 0, -2); code(cudaStreamCopyAttributes(to, from)); cudaStreamGetPriority(to, &now); printf(" %d", now); }
PROBE("windows in a launch: legal, ratio -1, property 3, null") {
    for (int i = 0; i < 4; i++) { auto a = attribute(1, 0); a.val.accessPolicyWindow = {i == 3 ? nullptr : dev<char>(64), 64, i == 1 ? -1.f : 1.f, (cudaAccessProperty)(i == 2 ? 3 : 2), cudaAccessPropertyNormal}; launch_with({a}); }
}
static void batch(std::initializer_list<size_t> firsts, int order = 1, size_t size = 16) {
    char* d = dev<char>(64); void *to[] = {d, d + 32}, *from[] = {host, host}; size_t sizes[] = {size, 16}; cudaMemcpyAttributes a[2] = {};
    a[0].srcAccessOrder = a[1].srcAccessOrder = (cudaMemcpySrcAccessOrder)order;
    code(cudaMemcpyBatchAsync(to, from, sizes, 2, a, (size_t*)firsts.begin(), firsts.size(), stream()));
}
PROBE("batches of copies") { batch({0}); batch({0, 1}); batch({1}); batch({0, 0}); batch({0, 2}); batch({0}, 3); batch({0}, 4); batch({0}, 1, 0); }

static void pool_with(int type, cudaMemLocation location, int handles = 0) { cudaMemPoolProps p = {(cudaMemAllocationType)type, (cudaMemAllocationHandleType)handles, location}; cudaMemPool_t pool; code(cudaMemPoolCreate(&pool, &p)); }
PROBE("pools") { pool_with(0, GPU); pool_with(1, {GPU.type, 9}); pool_with(1, {cudaMemLocationTypeHost}); pool_with(1, {cudaMemLocationTypeHost}, 1); pool_with(1, {cudaMemLocationTypeHostNuma}); pool_with(1, {cudaMemLocationTypeHostNuma, 999}); pool_with(1, {cudaMemLocationTypeHostNumaCurrent}); pool_with(1, GPU, 1); pool_with(1, GPU, 2); }
PROBE("cudaFreeAsync of pinned memory, of an inner address, and twice") { void* p; cudaMallocHost(&p, 64); code(cudaFreeAsync(p, 0)); cudaMallocAsync(&p, 64, 0); code(cudaFreeAsync((char*)p + 8, 0)); code(cudaFreeAsync(p, 0)); }
PROBE("attach: singly to a stream, globally to the legacy stream, in part") { void* p; cudaMallocManaged(&p, 8192); code(cudaStreamAttachMemAsync(stream(), p, 0, 4)); code(cudaStreamAttachMemAsync(0, p, 0, 1)); code(cudaStreamAttachMemAsync(cudaStreamPerThread, p, 0, 4)); code(cudaStreamAttachMemAsync(stream(), p, 4096, 4)); }
PROBE("read-only pages registered with the flag") { void* p = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0); code(cudaHostRegister(p, 4096, cudaHostRegisterReadOnly)); fetch<<<1, 1>>>(dev<int>(1), (int*)p); code(cudaMemcpy(dev<int>(1), p, 4, cudaMemcpyDefault)); }
PROBE("copy and fill into memory registered as read-only") { void* p = aligned_alloc(4096, 4096); cudaHostRegister(p, 4096, cudaHostRegisterReadOnly); code(cudaMemcpy(p, dev<int>(1), 4, cudaMemcpyDefault)); code(cudaMemset(p, 0, 4)); }

static CUmemAllocationProp properties(int type = 1, int id = 0, int handles = 0) { CUmemAllocationProp p = {CU_MEM_ALLOCATION_TYPE_PINNED, (CUmemAllocationHandleType)handles, {(CUmemLocationType)type, id}}; return p; }
static CUdeviceptr mapped(int rights) {
    CUdeviceptr a; CUmemGenericAllocationHandle h; auto p = properties(); CUmemAccessDesc d = {p.location, (CUmemAccess_flags)rights};
    cudaFree(0); cuMemAddressReserve(&a, CHUNK, 0, 0, 0); cuMemCreate(&h, CHUNK, &p, 0); cuMemMap(a, CHUNK, 0, h, 0);
    if (rights) cuMemSetAccess(a, CHUNK, &d, 1);
    return a;
}
PROBE("physical memory") { cudaFree(0); for (auto p : {properties(1, 9), properties(2), properties(2, 0, 1), properties(3), properties(3, 999), properties(4)}) { CUmemGenericAllocationHandle h; code(cuMemCreate(&h, CHUNK, &p, 0)); } }
PROBE("a mapping with no access: copy to, copy from, fill") { auto a = mapped(0); code(cuMemcpyHtoD(a, host, 4)); code(cuMemcpyDtoH(host, a, 4)); code(cuMemsetD8(a, 0, 4)); }
PROBE("a read-only mapping: copy from, kernel reads, fill") { auto a = mapped(1); code(cuMemcpyDtoH(host, a, 4)); fetch<<<1, 1>>>(dev<int>(1), (int*)a); code(cudaDeviceSynchronize()); code(cuMemsetD8(a, 0, 4)); }
PROBE("cudaFree of a mapping") { code(cudaFree((void*)mapped(3))); }
static void encode(cuuint32_t width, cuuint32_t height, cuuint32_t depth) {
    alignas(64) CUtensorMap map; cuuint64_t sizes[] = {512, 512, 512}, strides[] = {2048, 1 << 20}; cuuint32_t box[] = {width, height, depth}, steps[] = {1, 1, 1}; cudaFree(0);
    code(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 3, nullptr, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}
PROBE("boxes of 224 to 230 KiB") { for (int height = 224; height <= 230; height++) encode(256, height, 1); }
PROBE("a packed buffer of 0 bytes, and none") {
    size_t size = 0; CUfunction f; cudaGetFuncBySymbol(&f, (void*)idle); void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, host, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    code(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)); size = 8; code(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
}
static void copy_2d(size_t x, size_t pitch, size_t height) {
    CUDA_MEMCPY2D c = {}; c.srcMemoryType = CU_MEMORYTYPE_HOST; c.srcHost = host; c.srcPitch = 64; c.dstMemoryType = CU_MEMORYTYPE_DEVICE; c.dstDevice = (CUdeviceptr)dev<char>(4096);
    c.dstXInBytes = x; c.dstPitch = pitch; c.WidthInBytes = 48; c.Height = height; code(cuMemcpy2D(&c));
}
PROBE("the driver's 2-D copies") { copy_2d(16, 64, 2); copy_2d(32, 64, 2); copy_2d(32, 64, 1); copy_2d(0, 16, 1); copy_2d(0, 0, 1); copy_2d(0, 0, 2); copy_2d(8, 0, 2); }

static cudaArray_t array(size_t width = 8) { cudaArray_t a; auto f = cudaCreateChannelDesc<float>(); cudaMallocArray(&a, &f, width, 8); return a; }
PROBE("copies with arrays: wrong kind, odd offset, odd width") {
    cudaMemcpy3DParms p = {}; p.dstArray = array(); p.srcPtr = {host, 32, 8, 8}; p.extent = {8, 8, 1}; p.kind = cudaMemcpyHostToHost; code(cudaMemcpy3D(&p));
    code(cudaMemcpy2DToArray(array(), 2, 0, host, 32, 8, 2, cudaMemcpyHostToDevice)); code(cudaMemcpy2DToArray(array(), 0, 0, host, 32, 6, 2, cudaMemcpyHostToDevice));
}
PROBE("a surface of an array without the flag") { cudaResourceDesc r = {}; r.res.array.array = array(); cudaSurfaceObject_t s; code(cudaCreateSurfaceObject(&s, &r)); }
static void linear_texture(void* p, size_t size) { cudaResourceDesc r = {cudaResourceTypeLinear}; r.res.linear = {p, cudaCreateChannelDesc<float>(), size}; cudaTextureDesc t = {}; cudaTextureObject_t o; code(cudaCreateTextureObject(&o, &r, &t, nullptr)); }
PROBE("linear textures: pageable, too long, empty") { linear_texture(aligned_alloc(512, 512), 512); linear_texture(dev<char>(512), 8 << 20); linear_texture(dev<char>(512), 0); }
PROBE("a seamless texture that is no cube") { cudaResourceDesc r = {}; r.res.array.array = array(); cudaTextureDesc t = {}; t.seamlessCubemap = 1; cudaTextureObject_t o; code(cudaCreateTextureObject(&o, &r, &t, nullptr)); }

static cudaGraph_t G() { cudaGraph_t g; cudaGraphCreate(&g, 0); return g; }
static cudaGraphNode_t kernel(cudaGraph_t g) { cudaKernelNodeParams k = {(void*)idle, dim3(4), dim3(1)}; cudaGraphNode_t n; cudaGraphAddKernelNode(&n, g, nullptr, 0, &k); return n; }
static cudaError_t allocation(cudaGraph_t g, void** address = nullptr) { cudaGraphNode_t n; cudaMemAllocNodeParams p = {}; p.bytesize = 64; p.poolProps = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, GPU}; auto e = cudaGraphAddMemAllocNode(&n, g, nullptr, 0, &p); if (address) *address = p.dptr; return e; }
static void edge(int from_port, int type, bool to_kernel = true) {
    cudaGraph_t g = G(); cudaGraphNode_t x = kernel(g), y = kernel(g); cudaGraphEdgeData e = {(unsigned char)from_port, 0, (unsigned char)type};
    if (!to_kernel) cudaGraphAddEmptyNode(&y, g, nullptr, 0);
    code(cudaGraphAddDependencies(g, &x, &y, &e, 1));
}
PROBE("edges by port and type") { for (int port = 0; port <= 3; port++) for (int type = 0; type <= 2; type++) edge(port, type); }
PROBE("edges to an empty node") { edge(1, 1, false); edge(2, 0, false); }
PROBE("removing an edge with other data") { cudaGraph_t g = G(); cudaGraphNode_t x = kernel(g), y = kernel(g); cudaGraphEdgeData e = {1, 0, 1}; cudaGraphAddDependencies(g, &x, &y, &e, 1); code(cudaGraphRemoveDependencies(g, &x, &y, nullptr, 1)); code(cudaGraphRemoveDependencies(g, &x, &y, &e, 1)); }
PROBE("edge data with no array of nodes") { cudaGraph_t g = G(); cudaGraphNode_t x = kernel(g); cudaGraphEdgeData e; size_t n = 1; code(cudaGraphGetEdges(g, nullptr, nullptr, &e, &n)); code(cudaGraphNodeGetDependencies(x, nullptr, &e, &n)); }
PROBE("an allocation in a child graph") { cudaGraphNode_t n; cudaGraph_t child; cudaGraphAddChildGraphNode(&n, G(), nullptr, 0, G()); cudaGraphChildGraphNodeGetGraph(n, &child); code(allocation(child)); code(cudaGraphDestroy(child)); }
PROBE("a graph that allocates, instantiated again after the first is destroyed") { cudaGraph_t g = G(); cudaGraphExec_t e; allocation(g); cudaGraphInstantiate(&e, g, 0); cudaGraphExecDestroy(e); code(cudaGraphInstantiate(&e, g, 0)); }
PROBE("freed in two graphs") { void* p; cudaGraphNode_t n; allocation(G(), &p); code(cudaGraphAddMemFreeNode(&n, G(), nullptr, 0, p)); code(cudaGraphAddMemFreeNode(&n, G(), nullptr, 0, p)); }
PROBE("a graph for device launch: twice, updated, with an empty node") {
    cudaGraph_t g = G(); cudaGraphExec_t e, second; cudaGraphNode_t n; cudaGraphExecUpdateResultInfo info = {}; kernel(g);
    code(cudaGraphInstantiate(&e, g, 4)); code(cudaGraphInstantiate(&second, g, 4)); code(cudaGraphExecUpdate(e, g, &info)); cudaGraphAddEmptyNode(&n, g, nullptr, 0); code(cudaGraphInstantiate(&second, g, 4));
}
PROBE("results of instantiation: upload, a cycle, a host node for the device") {
    for (int i = 0; i < 3; i++) {
        cudaGraph_t g = G(); cudaGraphExec_t e; cudaGraphNode_t both[] = {kernel(g), kernel(g), both[0]}, n; cudaHostNodeParams h = {[](void*) {}}; cudaGraphInstantiateParams p = {i == 0 ? 2u : i == 2 ? 4u : 0u, stream()};
        if (i == 1) cudaGraphAddDependencies(g, both, both + 1, nullptr, 2);
        if (i == 2) cudaGraphAddHostNode(&n, g, nullptr, 0, &h);
        code(cudaGraphInstantiateWithParams(&e, g, &p)); printf(":%d", p.result_out);
    }
}
PROBE("updates of attributes: priority with no flag, cluster, cooperative") {
    for (auto a : {attribute(8, -2), attribute(4, 2, 1, 1), attribute(2, 1)}) {
        cudaGraph_t g = G(), other = G(); cudaGraphExec_t e; cudaGraphExecUpdateResultInfo info = {}; kernel(g); cudaGraphKernelNodeSetAttribute(kernel(other), a.id, &a.val);
        cudaGraphInstantiate(&e, g, 0); code(cudaGraphExecUpdate(e, other, &info)); printf(":%d", info.result);
    }
}
PROBE("node attributes 0 to 16, all zeros") { for (int id = 0; id <= 16; id++) { auto a = attribute(id, 0); code(cudaGraphKernelNodeSetAttribute(kernel(G()), a.id, &a.val)); } }
PROBE("a node with reserved bytes set") { cudaGraphNodeParams p = {}; cudaGraphNode_t n; p.type = cudaGraphNodeTypeEmpty; code(cudaGraphAddNode(&n, G(), nullptr, nullptr, 0, &p)); p.reserved0[0] = 1; code(cudaGraphAddNode(&n, G(), nullptr, nullptr, 0, &p)); }
PROBE("a graph that is being captured: instantiate, clone, destroy") {
    auto s = stream(); cudaStreamCaptureStatus status; cudaGraph_t g, clone; cudaGraphExec_t e;
    cudaStreamBeginCapture(s, cudaStreamCaptureModeRelaxed); idle<<<1, 1, 0, s>>>(); cudaStreamGetCaptureInfo(s, &status, nullptr, &g);
    code(cudaGraphInstantiate(&e, g, 0)); code(cudaGraphClone(&clone, g)); code(cudaGraphDestroy(g)); code(cudaStreamEndCapture(s, &g));
}
static void in_host_function(void (*body)(void*)) { cudaLaunchHostFunc(0, body, nullptr); cudaDeviceSynchronize(); }
PROBE("calls in a host function") { static auto e = event(0); in_host_function([](void*) { int n; void* p; code(cudaGetDevice(&n)); code(cudaEventQuery(e)); code(cudaMalloc(&p, 4)); }); }

static void first_fault(size_t bytes, std::initializer_list<int> offsets) { int* out = dev<int>(1); for (int offset : offsets) { read_shared<<<1, 1, bytes>>>(out, offset / 4); if (cudaDeviceSynchronize()) return (void)printf(" faults at %d", offset); } }
PROBE("past 4 bytes of shared memory") { first_fault(4, {4, 124, 128, 252, 256, 508, 512, 1020, 1024, 2048}); }
PROBE("past 128 bytes of shared memory") { first_fault(128, {128, 252, 256, 508, 512}); }
PROBE("past 1100 bytes of shared memory") { first_fault(1100, {1100, 1148, 1152, 1276, 1280, 1532, 1536, 2044, 2048}); }
PROBE("before shared memory") { first_fault(128, {-4, -1024, -1028}); }

static curandGenerator_t make(int type) { curandGenerator_t g; curandCreateGenerator(&g, (curandRngType_t)type); curandSetPseudoRandomGeneratorSeed(g, 1234); return g; }
static void bits(curandGenerator_t g, int n, std::initializer_list<int> places = {0}) { unsigned* p = dev<unsigned>(n); code(curandGenerate(g, p, n)); for (int i : places) printf(" %08x", get(p + i)); }
PROBE("MRG32k3a bits") { bits(make(121), 200000, {0, 1, 2, 4095, 4096, 4097, 8192, 32768, 65536, 81920, 131072, 199999}); }
PROBE("MRG32k3a bits, legacy ordering") { auto g = make(121); curandSetGeneratorOrdering(g, CURAND_ORDERING_PSEUDO_LEGACY); bits(g, 200000, {0, 1, 4096, 81920, 199999}); }
PROBE("MRG32k3a with seed 0, a wide seed, an offset") { auto g = make(121); curandSetPseudoRandomGeneratorSeed(g, 0); bits(g, 8); g = make(121); curandSetPseudoRandomGeneratorSeed(g, 0x123456789abcdefull); bits(g, 8); g = make(121); curandSetGeneratorOffset(g, 199999); bits(g, 8); }
static void distributions(int type) {
    float* f = dev<float>(8); double* d = dev<double>(8);
    curandGenerateUniform(make(type), f, 8); printf(" %.7f %.7f", get(f), get(f + 1)); curandGenerateUniformDouble(make(type), d, 8); printf(" %.12f %.12f", get(d), get(d + 1));
    curandGenerateNormal(make(type), f, 8, 0, 1); printf(" %.3f %.3f %.3f", get(f), get(f + 1), get(f + 2)); curandGenerateNormalDouble(make(type), d, 8, 0, 1); printf(" %.9f %.9f %.9f", get(d), get(d + 1), get(d + 2));
}
PROBE("MRG32k3a distributions") { distributions(121); }
PROBE("Philox distributions") { distributions(161); }
PROBE("Philox doubles after an offset of 1 and after one float") { double* d = dev<double>(300000); auto g = make(161); curandGenerateUniformDouble(g, d, 300000); for (int i : {2, 3, 4, 131072, 262144}) printf(" %.12f", get(d + i)); }
PROBE("orderings 100 to 104 and 201") { for (int type : {101, 121, 141, 142, 161, 201}) { printf(" |"); for (int order : {100, 101, 102, 103, 104, 201}) code(curandSetGeneratorOrdering(make(type), (curandOrdering_t)order)); } }
PROBE("offset 0") { for (int type : {141, 142}) code(curandSetGeneratorOffset(make(type), 0)); }
PROBE("odd counts of normal floats and doubles") { for (int type : {101, 121, 141, 142, 161}) { code(curandGenerateNormal(make(type), dev<float>(8), 7, 0, 1)); code(curandGenerateNormalDouble(make(type), dev<double>(8), 7, 0, 1)); code(curandGenerateLogNormal(make(type), dev<float>(8), 7, 0, 1)); } }
static void after(int type) {
    for (int change = 0; change < 5; change++) {
        auto g = make(type); unsigned* p = dev<unsigned>(100); printf(" |"); curandGenerate(g, p, 100);
        if (change == 1) curandSetPseudoRandomGeneratorSeed(g, 99);
        if (change == 2) curandSetGeneratorOffset(g, 0);
        if (change == 3) curandSetGeneratorOrdering(g, type > 200 ? CURAND_ORDERING_QUASI_DEFAULT : CURAND_ORDERING_PSEUDO_DEFAULT);
        if (change == 4) type > 200 ? curandSetQuasiRandomGeneratorDimensions(g, 1) : curandGenerateSeeds(g);
        bits(g, 8);
    }
}
PROBE("XORWOW after 100 values and: nothing, a seed, an offset, an ordering, seeding") { after(101); }
PROBE("MRG32k3a after the same") { after(121); }
PROBE("Philox after the same") { after(161); }
PROBE("Sobol after the same") { after(201); }
PROBE("seeded again after 100 normal values, and after 100 doubles") {
    for (int type : {101, 121, 161}) for (int wide = 0; wide < 2; wide++) { auto g = make(type); wide ? curandGenerateUniformDouble(g, dev<double>(100), 100) : curandGenerateNormal(g, dev<float>(100), 100, 0, 1); curandSetPseudoRandomGeneratorSeed(g, 1234); bits(g, 8); }
}
