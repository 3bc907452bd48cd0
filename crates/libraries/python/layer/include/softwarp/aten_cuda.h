// What extensions use of ATen/cuda: device properties and the cuBLAS handles. See c10_cuda.h.
#pragma once

#include <ATen/Context.h>
#include <c10/util/Logging.h>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <softwarp/c10_cuda.h>

#include <map>
#include <vector>

#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)
#define AT_CUDA_DRIVER_CHECK(call) ::at::cuda::detail::check_driver(call)
#define TORCH_CUDABLAS_CHECK(call) ::at::cuda::detail::check_blas((call), #call)

namespace at::cuda {
namespace detail {

inline void check_driver(CUresult status) {
    TORCH_CHECK(status == CUDA_SUCCESS, "CUDA driver error: ", static_cast<int>(status));
}

inline void check_blas(cublasStatus_t status, const char* call) {
    TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "CUDA error: ", cublasGetStatusName(status), " in ", call);
}

}  // namespace detail

inline int64_t getNumGPUs() { return c10::cuda::device_count(); }
inline bool is_available() { return getNumGPUs() > 0; }
inline c10::Allocator* getCUDADeviceAllocator() { return c10::GetAllocator(kCUDA); }

inline cudaDeviceProp* getDeviceProperties(c10::DeviceIndex index) {
    static std::vector<cudaDeviceProp> all = [] {
        std::vector<cudaDeviceProp> properties(getNumGPUs());
        for (size_t device = 0; device < properties.size(); ++device) {
            C10_CUDA_CHECK(cudaGetDeviceProperties(&properties[device], static_cast<int>(device)));
        }
        return properties;
    }();
    return &all.at(c10::cuda::detail::device(index).index());
}

inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(-1); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }

// One for each thread and device, set to the current stream.
inline cublasHandle_t getCurrentCUDABlasHandle() {
    thread_local std::map<c10::DeviceIndex, cublasHandle_t> handles;
    cublasHandle_t& handle = handles[c10::cuda::current_device()];
    if (!handle) TORCH_CUDABLAS_CHECK(cublasCreate(&handle));
    TORCH_CUDABLAS_CHECK(cublasSetStream(handle, c10::cuda::getCurrentCUDAStream()));
    return handle;
}

inline cublasLtHandle_t getCurrentCUDABlasLtHandle() {
    thread_local std::map<c10::DeviceIndex, cublasLtHandle_t> handles;
    cublasLtHandle_t& handle = handles[c10::cuda::current_device()];
    if (!handle) TORCH_CUDABLAS_CHECK(cublasLtCreate(&handle));
    return handle;
}

}  // namespace at::cuda
