// Rules for building, instantiating and updating graphs that cuda_runtime_api.h states.
#include "probe.h"

__global__ void add(int* p, int n) { atomicAdd(p, n); }
static int* D() { static int* d = dev<int>(4096); return d; }
static cudaGraph_t G() { cudaGraph_t g; cudaGraphCreate(&g, 0); return g; }
static cudaGraphExec_t exec_of(cudaGraph_t g) { cudaGraphExec_t e = nullptr; cudaGraphInstantiate(&e, g, 0); return e; }
static cudaGraphNode_t kernel(cudaGraph_t g, cudaGraphNode_t* after = nullptr, int blocks = 1) {
    int *p = D(), n = 1; void* args[] = {&p, &n}; cudaKernelNodeParams k = {(void*)add, dim3(blocks), dim3(1), 0, args, nullptr}; cudaGraphNode_t node;
    cudaGraphAddKernelNode(&node, g, after, after ? 1 : 0, &k); return node;
}
static cudaMemsetParams filling(size_t width, size_t height, unsigned size = 1) { return {D(), 256, 0, size, width, height}; }
static cudaGraph_t with_fill(cudaMemsetParams p, cudaGraphNode_t* out = nullptr) { cudaGraph_t g = G(); cudaGraphNode_t n; cudaGraphAddMemsetNode(out ? out : &n, g, nullptr, 0, &p); return g; }
static cudaMemcpy3DParms copying(size_t width, size_t height) {
    cudaMemcpy3DParms p = {}; p.srcPtr = {D(), 256, 256, 8}; p.dstPtr = {D() + 2048, 256, 256, 8}; p.extent = {width, height, 1}; p.kind = cudaMemcpyDeviceToDevice; return p;
}
static cudaGraph_t with_copy(cudaMemcpy3DParms p, cudaGraphNode_t* out = nullptr) { cudaGraph_t g = G(); cudaGraphNode_t n; cudaGraphAddMemcpyNode(out ? out : &n, g, nullptr, 0, &p); return g; }
static cudaGraph_t with_upload(void* from) { cudaGraph_t g = G(); cudaGraphNode_t n; cudaGraphAddMemcpyNode1D(&n, g, nullptr, 0, D(), from, 16, cudaMemcpyHostToDevice); return g; }
static cudaGraph_t with_allocation(size_t size, bool freed) {
    cudaGraph_t g = G(); cudaGraphNode_t a, f; cudaMemAllocNodeParams p = {}; p.bytesize = size;
    p.poolProps.allocType = cudaMemAllocationTypePinned; p.poolProps.location = {cudaMemLocationTypeDevice, 0};
    cudaGraphAddMemAllocNode(&a, g, nullptr, 0, &p);
    if (freed) cudaGraphAddMemFreeNode(&f, g, &a, 1, p.dptr);
    return g;
}
static void update(cudaGraph_t from, cudaGraph_t to) { cudaGraphExecUpdateResultInfo info = {}; show(cudaGraphExecUpdate(exec_of(from), to, &info)); printf(" %d", info.result); }
static void instantiate(cudaGraph_t g, unsigned long long flags) { cudaGraphExec_t e; show(cudaGraphInstantiateWithFlags(&e, g, flags)); }
static void nothing(void*) {}
PROBE("instantiate a graph with allocations twice") { cudaGraph_t g = with_allocation(1024, true); instantiate(g, 0); instantiate(g, 0); }
PROBE("device launch with a host node") { cudaGraph_t g = G(); cudaGraphNode_t n; cudaHostNodeParams p = {nothing, nullptr}; cudaGraphAddHostNode(&n, g, nullptr, 0, &p); instantiate(g, cudaGraphInstantiateFlagDeviceLaunch); }
PROBE("device launch of an empty graph") { instantiate(G(), cudaGraphInstantiateFlagDeviceLaunch); }
PROBE("device launch with auto free") { cudaGraph_t g = G(); kernel(g); instantiate(g, cudaGraphInstantiateFlagDeviceLaunch | cudaGraphInstantiateFlagAutoFreeOnLaunch); }
PROBE("upload flag without a stream") { cudaGraph_t g = G(); kernel(g); instantiate(g, cudaGraphInstantiateFlagUpload); }
PROBE("update the height of a 2-D fill") { update(with_fill(filling(64, 2)), with_fill(filling(64, 4))); }
PROBE("update a 1-D fill to 2-D") { update(with_fill(filling(64, 1)), with_fill(filling(64, 4))); }
PROBE("update the length of a 1-D fill") { update(with_fill(filling(64, 1)), with_fill(filling(4099, 1))); }
PROBE("update the height of a 2-D copy") { update(with_copy(copying(64, 2)), with_copy(copying(64, 4))); }
PROBE("update a copy from pinned to pageable") { static char pageable[16]; void* pinned; cudaMallocHost(&pinned, 16); update(with_upload(pinned), with_upload(pageable)); }
PROBE("update a copy from pageable to pinned") { static char pageable[16]; void* pinned; cudaMallocHost(&pinned, 16); update(with_upload(pageable), with_upload(pinned)); }
PROBE("update the size of an allocation") { update(with_allocation(1024, true), with_allocation(4096, true)); }
PROBE("update with the same chain made in another order") {
    cudaGraph_t a = G(), b = G(); cudaGraphNode_t head = kernel(a); kernel(a, &head);
    cudaGraphNode_t tail = kernel(b); head = kernel(b); cudaGraphAddDependencies(b, &head, &tail, nullptr, 1); update(a, b);
}
PROBE("update with two branches made in another order") {
    cudaGraph_t a = G(), b = G(); cudaGraphNode_t x = kernel(a), y = kernel(a); kernel(a, &x); kernel(a, &y);
    x = kernel(b); kernel(b, &x); y = kernel(b); kernel(b, &y); update(a, b);
}
PROBE("update a kernel's priority") {
    cudaGraph_t a = G(), b = G(); kernel(a); cudaLaunchAttributeValue v = {}; v.priority = -2; cudaGraphKernelNodeSetAttribute(kernel(b), cudaLaunchAttributePriority, &v);
    cudaGraphExec_t e; cudaGraphExecUpdateResultInfo info = {}; cudaGraphInstantiateWithFlags(&e, a, cudaGraphInstantiateFlagUseNodePriority); show(cudaGraphExecUpdate(e, b, &info)); printf(" %d", info.result);
}
PROBE("update an edge to a programmatic one") {
    cudaGraph_t a = G(), b = G(); cudaGraphNode_t x = kernel(a); kernel(a, &x); x = kernel(b); cudaGraphNode_t y = kernel(b);
    cudaGraphEdgeData e = {}; e.from_port = cudaGraphKernelNodePortProgrammatic; e.type = cudaGraphDependencyTypeProgrammatic; cudaGraphAddDependencies(b, &x, &y, &e, 1); update(a, b);
}
PROBE("set an executable's copy to 2-D") { cudaGraphNode_t n; cudaGraphExec_t e = exec_of(with_copy(copying(64, 1), &n)); auto p = copying(64, 4); show(cudaGraphExecMemcpyNodeSetParams(e, n, &p)); }
PROBE("set an executable's copy to 0 bytes") { cudaGraphNode_t n; cudaGraphExec_t e = exec_of(with_copy(copying(64, 1), &n)); show(cudaGraphExecMemcpyNodeSetParams1D(e, n, D() + 2048, D(), 0, cudaMemcpyDeviceToDevice)); }
PROBE("set an executable's fill to 2-D") { cudaGraphNode_t n; cudaGraphExec_t e = exec_of(with_fill(filling(64, 1), &n)); auto p = filling(64, 4); show(cudaGraphExecMemsetNodeSetParams(e, n, &p)); }
PROBE("add a copy of 0 bytes") { cudaGraphNode_t n; show(cudaGraphAddMemcpyNode1D(&n, G(), nullptr, 0, D() + 8, D(), 0, cudaMemcpyDeviceToDevice)); }
PROBE("add a fill of width 0") { cudaGraphNode_t n; auto p = filling(0, 1); show(cudaGraphAddMemsetNode(&n, G(), nullptr, 0, &p)); }
PROBE("add a fill of height 0") { cudaGraphNode_t n; auto p = filling(64, 0); show(cudaGraphAddMemsetNode(&n, G(), nullptr, 0, &p)); }
PROBE("add a fill of bytes with the value -1") { cudaGraphNode_t n; auto p = filling(64, 1); p.value = -1; show(cudaGraphAddMemsetNode(&n, G(), nullptr, 0, &p)); }
PROBE("programmatic edge from an empty node") {
    cudaGraph_t g = G(); cudaGraphNode_t x, y = kernel(g); cudaGraphAddEmptyNode(&x, g, nullptr, 0);
    cudaGraphEdgeData e = {}; e.from_port = cudaGraphKernelNodePortProgrammatic; e.type = cudaGraphDependencyTypeProgrammatic; show(cudaGraphAddDependencies(g, &x, &y, &e, 1));
}
PROBE("edge with an unknown port") { cudaGraph_t g = G(); cudaGraphNode_t x = kernel(g), y = kernel(g); cudaGraphEdgeData e = {}; e.to_port = 9; show(cudaGraphAddDependencies(g, &x, &y, &e, 1)); }
PROBE("free node for cudaMalloc memory") { cudaGraphNode_t n; show(cudaGraphAddMemFreeNode(&n, G(), nullptr, 0, dev<int>(4))); }
PROBE("free node that does not follow its allocation") {
    cudaGraph_t g = with_allocation(1024, false); cudaGraphNode_t a, f; size_t n = 1; cudaMemAllocNodeParams p; cudaGraphGetNodes(g, &a, &n); cudaGraphMemAllocNodeGetParams(a, &p);
    show(cudaGraphAddMemFreeNode(&f, g, nullptr, 0, p.dptr)); instantiate(g, 0);
}
PROBE("disable a node that was added after instantiation") {
    cudaGraph_t g = G(); cudaGraphNode_t n = kernel(g); cudaGraphExec_t e = exec_of(g); cudaGraphNode_t late = kernel(g, &n); show(cudaGraphNodeSetEnabled(e, late, 0));
}
