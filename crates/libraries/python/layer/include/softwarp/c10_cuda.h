// What extensions use of c10/cuda: error checks, devices, streams, events and guards.
//
// A CPU build of PyTorch has no library behind those headers. Everything here is inline, and goes through the device
// guard that the back end registers.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDAMacros.h>
#include <c10/util/Exception.h>
#include <c10/util/irange.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include <optional>

#define C10_CUDA_CHECK(call) ::c10::cuda::detail::check((call), __func__, __FILE__, __LINE__)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define C10_CUDA_CLEAR_ERROR() static_cast<void>(cudaGetLastError())
#define C10_CUDA_IGNORE_ERROR(call) static_cast<void>((call) != cudaSuccess && cudaGetLastError())
#define C10_CUDA_ERROR_HANDLED(call) (call)
#define C10_CUDA_CHECK_WARN(call) ::c10::cuda::detail::warn(call)

namespace c10::cuda {
namespace detail {

inline void check(cudaError_t status, const char* function, const char* file, uint32_t line) {
    if (status != cudaSuccess) {
        C10_CUDA_CLEAR_ERROR();
        throw Error({function, file, line}, std::string("CUDA error: ") + cudaGetErrorString(status));
    }
}

inline void warn(cudaError_t status) {
    if (status != cudaSuccess) {
        C10_CUDA_CLEAR_ERROR();
        TORCH_WARN("CUDA warning: ", cudaGetErrorString(status));
    }
}

inline const impl::DeviceGuardImplInterface& backend() { return *impl::getDeviceGuardImpl(kCUDA); }

// -1 is the current device.
inline Device device(DeviceIndex index) { return index < 0 ? backend().getDevice() : Device(kCUDA, index); }

inline Device require_cuda(Device device) {
    TORCH_CHECK(device.is_cuda(), "Expected a CUDA device, but got ", device);
    return device;
}

}  // namespace detail

inline DeviceIndex device_count() noexcept { return detail::backend().deviceCount(); }
inline DeviceIndex current_device() { return detail::backend().getDevice().index(); }
inline void set_device(DeviceIndex index) { C10_CUDA_CHECK(cudaSetDevice(index)); }
inline void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }
inline void stream_synchronize(cudaStream_t stream) { C10_CUDA_CHECK(cudaStreamSynchronize(stream)); }
inline cudaError_t SetDevice(DeviceIndex index) { return cudaSetDevice(index); }

inline cudaError_t GetDevice(DeviceIndex* index) {
    *index = current_device();
    return cudaSuccess;
}

inline void memcpy_and_sync(void* target, const void* source, int64_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    C10_CUDA_CHECK(cudaMemcpyAsync(target, source, size, kind, stream));
    stream_synchronize(stream);
}

// A stream's id is its CUDA handle.
class CUDAStream {
public:
    explicit CUDAStream(Stream stream) : stream_(stream) { detail::require_cuda(stream.device()); }

    operator cudaStream_t() const { return stream(); }
    operator Stream() const { return stream_; }
    bool operator==(const CUDAStream& other) const { return stream_ == other.stream_; }
    bool operator!=(const CUDAStream& other) const { return stream_ != other.stream_; }

    cudaStream_t stream() const { return reinterpret_cast<cudaStream_t>(id()); }
    Stream unwrap() const { return stream_; }
    StreamId id() const { return stream_.id(); }
    Device device() const { return stream_.device(); }
    DeviceType device_type() const { return kCUDA; }
    DeviceIndex device_index() const { return stream_.device_index(); }
    bool query() const { return stream_.query(); }
    void synchronize() const { stream_.synchronize(); }

private:
    Stream stream_;
};

inline std::ostream& operator<<(std::ostream& out, const CUDAStream& stream) { return out << stream.unwrap(); }

inline CUDAStream getCurrentCUDAStream(DeviceIndex index = -1) {
    return CUDAStream(detail::backend().getStream(detail::device(index)));
}

inline CUDAStream getDefaultCUDAStream(DeviceIndex index = -1) {
    return CUDAStream(Stream(Stream::DEFAULT, detail::device(index)));
}

inline CUDAStream getStreamFromPool(bool high_priority = false, DeviceIndex index = -1) {
    return CUDAStream(detail::backend().getStreamFromGlobalPool(detail::device(index), high_priority));
}

inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex index) {
    return CUDAStream(Stream(Stream::UNSAFE, detail::device(index), reinterpret_cast<StreamId>(stream)));
}

inline void setCurrentCUDAStream(CUDAStream stream) { detail::backend().exchangeStream(stream); }

class CUDAEvent {
public:
    CUDAEvent(unsigned flags = cudaEventDisableTiming)
        : event_(kCUDA, flags & cudaEventDisableTiming ? EventFlag::PYTORCH_DEFAULT : EventFlag::BACKEND_DEFAULT) {}

    operator cudaEvent_t() const { return event(); }
    cudaEvent_t event() const { return static_cast<cudaEvent_t>(event_.eventId()); }
    void record(const CUDAStream& stream = getCurrentCUDAStream()) { event_.record(stream); }
    void block(const CUDAStream& stream) { event_.block(stream); }
    bool query() const { return event_.query(); }
    void synchronize() const { event_.synchronize(); }
    float elapsed_time(const CUDAEvent& end) const { return static_cast<float>(event_.elapsedTime(end.event_)); }

private:
    Event event_;
};

class CUDAGuard : public DeviceGuard {
public:
    explicit CUDAGuard(Device device) : DeviceGuard(detail::require_cuda(device)) {}
    explicit CUDAGuard(DeviceIndex index) : DeviceGuard(Device(kCUDA, index)) {}

    void set_device(Device device) { reset_device(detail::require_cuda(device)); }
};

class OptionalCUDAGuard : public OptionalDeviceGuard {
public:
    OptionalCUDAGuard() = default;
    explicit OptionalCUDAGuard(std::optional<Device> device) {
        if (device) set_device(*device);
    }
    explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
        if (index) set_index(*index);
    }

    void set_device(Device device) { reset_device(detail::require_cuda(device)); }
    void set_index(DeviceIndex index) { reset_device(Device(kCUDA, index)); }
};

using CUDAStreamGuard = StreamGuard;
using OptionalCUDAStreamGuard = OptionalStreamGuard;

namespace CUDACachingAllocator {

inline Allocator* get() { return GetAllocator(kCUDA); }
inline void recordStream(const DataPtr& data, CUDAStream stream) {
    detail::backend().recordDataPtrOnStream(data, stream);
}

inline void* raw_alloc(size_t size) {
    void* address = nullptr;
    if (size > 0) C10_CUDA_CHECK(cudaMallocAsync(&address, size, getCurrentCUDAStream()));
    return address;
}

inline void raw_delete(void* address) {
    if (address) C10_CUDA_CHECK(cudaFreeAsync(address, getCurrentCUDAStream()));
}

// Nothing is cached.
inline void emptyCache() {}

}  // namespace CUDACachingAllocator
}  // namespace c10::cuda
