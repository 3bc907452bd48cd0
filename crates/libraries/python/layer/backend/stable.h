// The CUDA functions of PyTorch's stable C ABI, which only a CUDA build defines. Each returns 0, or 1 if it failed.
#pragma once

#include <softwarp/c10_cuda.h>
#if __has_include(<cublas_v2.h>)
#include <softwarp/aten_cuda.h>
#endif

#include <cstring>
#include <iostream>

namespace softwarp {

template <typename Action>
int32_t status_of(const Action& action) noexcept {
    try {
        action();
        return 0;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}

inline c10::cuda::CUDAStream external(void* stream, int32_t device) {
    return c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream), device);
}

extern "C" {

int32_t aoti_torch_create_cuda_guard(int32_t device, c10::cuda::CUDAGuard** guard) {
    return status_of([&] { *guard = new c10::cuda::CUDAGuard(device); });
}

int32_t aoti_torch_cuda_guard_set_index(c10::cuda::CUDAGuard* guard, int32_t device) {
    return status_of([&] { guard->set_index(device); });
}

int32_t aoti_torch_delete_cuda_guard(c10::cuda::CUDAGuard* guard) {
    return status_of([&] { delete guard; });
}

int32_t aoti_torch_create_cuda_stream_guard(void* stream, int32_t device, c10::StreamGuard** guard) {
    return status_of([&] { *guard = new c10::StreamGuard(external(stream, device)); });
}

int32_t aoti_torch_delete_cuda_stream_guard(c10::StreamGuard* guard) {
    return status_of([&] { delete guard; });
}

int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream) {
    return status_of([&] { *stream = c10::cuda::getCurrentCUDAStream(device).stream(); });
}

int32_t torch_set_current_cuda_stream(void* stream, int32_t device) {
    return status_of([&] { c10::cuda::setCurrentCUDAStream(external(stream, device)); });
}

int32_t torch_get_cuda_stream_from_pool(bool high_priority, int32_t device, void** stream) {
    return status_of([&] { *stream = c10::cuda::getStreamFromPool(high_priority, device).stream(); });
}

int32_t torch_cuda_stream_synchronize(void* stream, int32_t device) {
    return status_of([&] { external(stream, device).synchronize(); });
}

#ifdef CUBLAS_VERSION
int32_t torch_get_current_cuda_blas_handle(void** handle) {
    return status_of([&] { *handle = at::cuda::getCurrentCUDABlasHandle(); });
}
#endif

int32_t torch_c10_cuda_check_msg(cudaError_t status, const char* file, const char* function, uint32_t line,
                                 bool /* with_assertions */, char** message) {
    *message = nullptr;
    try {
        c10::cuda::detail::check(status, function, file, line);
    } catch (const c10::Error& error) {
        *message = strdup(error.what_without_backtrace());
    }
    return 0;
}

void torch_c10_cuda_free_error_msg(char* message) { std::free(message); }
}

}  // namespace softwarp
