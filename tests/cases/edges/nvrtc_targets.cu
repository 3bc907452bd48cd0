// flags: -lnvrtc -lcuda
// NVRTC with a real architecture runs ptxas and makes a cubin for that architecture alone. Each line: compile, load.
#include "probe.h"

#include <nvrtc.h>
#include <cuda.h>
static void show(CUresult r) { const char* name = "?"; cuGetErrorName(r, &name); printf(" %s", name); }
static const char* HEAVY =
    "extern \"C\" __global__ void k(float* p, int rounds) { float v[100];\n"
    "_Pragma(\"unroll\") for (int i = 0; i < 100; i++) v[i] = p[i];\n"
    "for (int r = 0; r < rounds; r++) _Pragma(\"unroll\") for (int i = 0; i < 100; i++) v[i] = v[i] * v[(i + 7) % 100] + 1;\n"
    "_Pragma(\"unroll\") for (int i = 0; i < 100; i++) p[128 + threadIdx.x * 100 + i] = v[i]; }";
static const char* EMPTY = "extern \"C\" __global__ void k() {}";
static char* compile(const char* source, const char* architecture, const char* option = nullptr) {
    nvrtcProgram p; const char* options[] = {architecture, option}; size_t size = 0; bool is_virtual = strstr(architecture, "compute");
    nvrtcCreateProgram(&p, source, "k.cu", 0, nullptr, nullptr);
    nvrtcResult result = nvrtcCompileProgram(p, option ? 2 : 1, options);
    printf(" %s", nvrtcGetErrorString(result));
    if (result) return nullptr;
    nvrtcGetCUBINSize(p, &size);
    if (is_virtual) printf(" cubin %d", size > 0), nvrtcGetPTXSize(p, &size);
    char* image = (char*)calloc(size + 1, 1);
    is_virtual ? nvrtcGetPTX(p, image) : nvrtcGetCUBIN(p, image);
    return image;
}
static CUfunction load(char* image, unsigned count = 0, CUjit_option option = CU_JIT_MAX_REGISTERS, size_t value = 0) {
    CUmodule m; CUfunction f = nullptr;
    if (!image) return f;
    cudaFree(0);
    CUresult result = cuModuleLoadDataEx(&m, image, count, &option, (void**)&value);
    show(result ? result : cuModuleGetFunction(&f, m, "k"));
    return f;
}
static void launch_1024(CUfunction f) { float* p = dev<float>(1 << 17); int one = 1; void* args[] = {&p, &one}; if (f) show(cuLaunchKernel(f, 1, 1, 1, 1024, 1, 1, 0, 0, args, nullptr)); }
PROBE("sm_90 (control)") { load(compile(EMPTY, "-arch=sm_90")); }
PROBE("a cubin for sm_80") { load(compile(EMPTY, "-arch=sm_80")); }
PROBE("a cubin for sm_89") { load(compile(EMPTY, "-arch=sm_89")); }
PROBE("compute_90 has no cubin") { load(compile(EMPTY, "-arch=compute_90")); }
PROBE("wgmma for sm_90") { load(compile("extern \"C\" __global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }", "-arch=sm_90")); }
PROBE("cp.async for compute_75") { load(compile("extern \"C\" __global__ void k() { asm volatile(\"cp.async.wait_all;\"); }", "-arch=compute_75")); }
PROBE("80 KB of constants") { load(compile("__constant__ float t[20000]; extern \"C\" __global__ void k(float* p, int i) { *p = t[i]; }", "-arch=sm_90")); }
PROBE("64 KB of static shared memory") { load(compile("extern \"C\" __global__ void k(float* p, int i) { __shared__ volatile float t[16384]; t[i] = 1; *p = t[7]; }", "-arch=sm_90")); }
PROBE("--maxrregcount=32, then 1024 threads") { launch_1024(load(compile(HEAVY, "-arch=sm_90", "--maxrregcount=32"))); }
PROBE("CU_JIT_MAX_REGISTERS 32, then 1024 threads") { launch_1024(load(compile(HEAVY, "-arch=compute_90"), 1, CU_JIT_MAX_REGISTERS, 32)); }
PROBE("CU_JIT_THREADS_PER_BLOCK 1024, then 1024 threads") { launch_1024(load(compile(HEAVY, "-arch=compute_90"), 1, CU_JIT_THREADS_PER_BLOCK, 1024)); }
