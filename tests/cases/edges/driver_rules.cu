// flags: -lcuda
// The driver API: virtual memory rights, memory of another context (peer access on one GPU), arguments, tensor maps.
#include "probe.h"

#include <cuda.h>
static void show(CUresult r) { const char* name = "?"; cuGetErrorName(r, &name); printf(" %s", name); }
__global__ void put(int* p) { *p = 5; }
__global__ void two(int* p, int v) { *p = v; }
static const size_t CHUNK = 2 << 20;
static CUmemGenericAllocationHandle physical(size_t size) {
    CUmemAllocationProp p = {}; p.type = CU_MEM_ALLOCATION_TYPE_PINNED; p.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemGenericAllocationHandle h = 0; cudaFree(0); cuMemCreate(&h, size, &p, 0); return h;
}
static CUdeviceptr reserve(size_t size) { CUdeviceptr a = 0; cudaFree(0); cuMemAddressReserve(&a, size, 0, 0, 0); return a; }
static CUdeviceptr mapped(CUmemAccess_flags rights) {
    CUdeviceptr a = reserve(CHUNK); CUmemAccessDesc d = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, rights}; cuMemMap(a, CHUNK, 0, physical(CHUNK), 0); cuMemSetAccess(a, CHUNK, &d, 1); return a;
}
static void packed(size_t size) {
    struct { int* p; int v; char rest[500]; } args = {dev<int>(1), 3}; CUfunction f; cudaGetFuncBySymbol(&f, (void*)two);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &args, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END}; show(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
}
static void encode(void* address, cuuint64_t width, cuuint64_t stride, cuuint32_t box_width, cuuint32_t box_height, CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE) {
    alignas(64) CUtensorMap map; cuuint64_t sizes[] = {width, 512}; cuuint32_t box[] = {box_width, box_height}, steps[] = {1, 1}; cudaFree(0);
    show(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, address, sizes, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}
PROBE("map half of a handle") { show(cuMemMap(reserve(CHUNK), CHUNK, 0, physical(2 * CHUNK), 0)); }
PROBE("reserve 64 KiB of addresses") { CUdeviceptr a; cudaFree(0); show(cuMemAddressReserve(&a, 64 << 10, 0, 0, 0)); }
PROBE("reserve again at an address that was freed") { CUdeviceptr spare = reserve(64 * CHUNK), a = reserve(64 * CHUNK), b = 0; cuMemAddressFree(spare, 64 * CHUNK); cuMemAddressFree(a, 64 * CHUNK); show(cuMemAddressReserve(&b, 32 * CHUNK, 0, a + 32 * CHUNK, 0)); printf(" followed %d", b == a + 32 * CHUNK); }
PROBE("packed arguments of 16 bytes for 12") { packed(16); }
PROBE("packed arguments of 512 bytes for 12") { packed(512); }
PROBE("packed arguments of 8 bytes for 12") { packed(8); }
PROBE("tensor map with a box of 256 KiB") { encode(dev<float>(512 * 512), 512, 2048, 256, 256); }
PROBE("tensor map whose stride is below its width") { encode(dev<float>(512 * 512), 512, 512, 32, 8); }
PROBE("tensor map with a stride of 0") { encode(dev<float>(512 * 512), 512, 0, 32, 8); }
PROBE("tensor map of a null address") { encode(nullptr, 512, 2048, 32, 8); }
PROBE("tensor map of pageable memory") { encode(aligned_alloc(256, 4096), 512, 2048, 32, 8); }
PROBE("tensor map with a 128-byte swizzle, address 16 bytes off") { encode(dev<float>(512 * 513) + 4, 512, 2048, 32, 8, CU_TENSOR_MAP_SWIZZLE_128B); }
PROBE("copy into a read-only mapping") { int v = 1; show(cuMemcpyHtoD(mapped(CU_MEM_ACCESS_FLAGS_PROT_READ), &v, 4)); }
PROBE("kernel writes a read-only mapping") { put<<<1, 1>>>((int*)mapped(CU_MEM_ACCESS_FLAGS_PROT_READ)); show(cudaDeviceSynchronize()); }
PROBE("kernel writes memory registered as read-only") {
    int* p = (int*)aligned_alloc(4096, 4096); *p = 0; show(cudaHostRegister(p, 4096, cudaHostRegisterReadOnly)); put<<<1, 1>>>(p); show(cudaDeviceSynchronize()); printf(" %d", *p);
}
FRESH("kernel writes memory of another context") {
    CUcontext other; CUdeviceptr p; cudaFree(0); cuCtxCreate(&other, nullptr, 0, 0); cuMemAlloc(&p, 4); cuCtxPopCurrent(&other); put<<<1, 1>>>((int*)p); show(cudaDeviceSynchronize());
}
