// The time to load a large module and launch one small kernel of it.
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <string>

static std::string kernel(int number) {
    std::string text = ".visible .entry k" + std::to_string(number) + "(.param .u64 out) {\n";
    text += ".reg .b32 %r;\n.reg .b64 %out;\nld.param.u64 %out, [out];\nmov.u32 %r, %tid.x;\n";
    for (int step = 0; step < 100; step++) text += "add.u32 %r, %r, " + std::to_string(number) + ";\n";
    return text + "st.u32 [%out], %r;\nret;\n}\n";
}

int main() {
    std::string text = ".version 8.0\n.target sm_90\n.address_size 64\n";
    for (int number = 0; text.size() < 10'000'000; number++) text += kernel(number);

    CUcontext context;
    CUdeviceptr out;
    CUmodule module;
    CUfunction function;
    void* arguments[] = {&out};
    int result = 0;
    const auto start = std::chrono::steady_clock::now();
    const bool failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                        cuMemAlloc(&out, sizeof result) || cuModuleLoadData(&module, text.c_str()) ||
                        cuModuleGetFunction(&function, module, "k7") ||
                        cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) ||
                        cuMemcpyDtoH(&result, out, sizeof result) || result != 700;
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    printf("%zu bytes of PTX: %.3f s %s\n", text.size(), taken.count(), failed ? "FAILED" : "ok");
    return failed;
}
