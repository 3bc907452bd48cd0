// Devices, streams and events, behind the interfaces through which PyTorch reaches any accelerator.
#pragma once

#include <ATen/detail/CUDAHooksInterface.h>

#include <array>

#include "generator.h"
#include "memory.h"

namespace softwarp {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;
using c10::cuda::CUDAStream;

class Guard final : public c10::impl::DeviceGuardImplInterface {
public:
    c10::DeviceType type() const override { return c10::kCUDA; }

    DeviceIndex deviceCount() const noexcept override {
        int count = 0;
        C10_CUDA_IGNORE_ERROR(cudaGetDeviceCount(&count));
        return static_cast<DeviceIndex>(count);
    }

    Device getDevice() const override {
        int index = 0;
        C10_CUDA_CHECK(cudaGetDevice(&index));
        return Device(c10::kCUDA, static_cast<DeviceIndex>(index));
    }

    Device exchangeDevice(Device device) const override {
        const Device previous = getDevice();
        if (device != previous) C10_CUDA_CHECK(cudaSetDevice(device.index()));
        return previous;
    }

    void setDevice(Device device) const override { exchangeDevice(device); }

    void uncheckedSetDevice(Device device) const noexcept override {
        int index = 0;
        if (cudaGetDevice(&index) == cudaSuccess && index != device.index()) {
            C10_CUDA_IGNORE_ERROR(cudaSetDevice(device.index()));
        }
    }

    void synchronizeDevice(DeviceIndex index) const override {
        const c10::cuda::CUDAGuard guard(index);
        c10::cuda::device_synchronize();
    }

    Stream getStream(Device device) const override {
        device = c10::cuda::detail::device(device.index());
        return Stream(Stream::UNSAFE, device, current_streams.at(device.index()));
    }

    Stream getDefaultStream(Device device) const override { return c10::cuda::getDefaultCUDAStream(device.index()); }

    Stream exchangeStream(Stream stream) const override {
        const Stream previous = getStream(stream.device());
        current_streams.at(previous.device_index()) = stream.id();
        return previous;
    }

    // Like PyTorch's, streams are handed out in turn from a pool, and do not wait for the default stream.
    Stream getStreamFromGlobalPool(Device device, bool /* high_priority */) const override {
        const c10::cuda::CUDAGuard guard(device);
        const std::lock_guard lock(mutex_);
        Pool& pool = pools_[guard.current_device().index()];
        cudaStream_t& stream = pool.streams[pool.taken++ % pool.streams.size()];
        if (!stream) C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        return c10::cuda::getStreamFromExternal(stream, guard.current_device().index());
    }

    Stream getNewStream(Device device, int priority) const override {
        return getStreamFromGlobalPool(device, priority < 0);
    }

    bool queryStream(const Stream& stream) const override {
        const c10::DeviceGuard guard(stream.device());
        return is_done(cudaStreamQuery(CUDAStream(stream)));
    }

    void synchronizeStream(const Stream& stream) const override {
        const c10::DeviceGuard guard(stream.device());
        c10::cuda::stream_synchronize(CUDAStream(stream));
    }

    void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
        DeviceAllocator::instance().record_stream(data, stream);
    }

    void record(void** handle, const Stream& stream, DeviceIndex, c10::EventFlag flag) const override {
        const c10::DeviceGuard guard(stream.device());
        if (!*handle) {
            const unsigned flags = flag == c10::EventFlag::BACKEND_DEFAULT ? cudaEventDefault : cudaEventDisableTiming;
            C10_CUDA_CHECK(cudaEventCreateWithFlags(reinterpret_cast<cudaEvent_t*>(handle), flags));
        }
        C10_CUDA_CHECK(cudaEventRecord(event(*handle), CUDAStream(stream)));
    }

    void block(void* handle, const Stream& stream) const override {
        const c10::DeviceGuard guard(stream.device());
        if (handle) C10_CUDA_CHECK(cudaStreamWaitEvent(CUDAStream(stream), event(handle)));
    }

    bool queryEvent(void* handle) const override { return !handle || is_done(cudaEventQuery(event(handle))); }

    void synchronizeEvent(void* handle) const override {
        if (handle) C10_CUDA_CHECK(cudaEventSynchronize(event(handle)));
    }

    double elapsedTime(void* start, void* end, DeviceIndex) const override {
        float milliseconds = 0;
        C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, event(start), event(end)));
        return milliseconds;
    }

    void destroyEvent(void* handle, DeviceIndex) const noexcept override {
        if (handle) C10_CUDA_IGNORE_ERROR(cudaEventDestroy(event(handle)));
    }

private:
    struct Pool {
        std::array<cudaStream_t, 32> streams{};
        size_t taken = 0;
    };

    static cudaEvent_t event(void* handle) { return static_cast<cudaEvent_t>(handle); }

    static bool is_done(cudaError_t status) {
        if (status != cudaErrorNotReady) C10_CUDA_CHECK(status);
        return status == cudaSuccess;
    }

    static inline thread_local std::array<c10::StreamId, std::numeric_limits<DeviceIndex>::max()> current_streams{};
    mutable std::mutex mutex_;
    mutable std::map<DeviceIndex, Pool> pools_;
};

class Hooks final : public at::CUDAHooksInterface {
public:
    explicit Hooks(at::CUDAHooksArgs) {}

    void init() const override {}
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return hasCUDA(); }
    bool hasCUDA() const override { return true; }
    bool hasCUDART() const override { return true; }
    bool hasPrimaryContext(DeviceIndex) const override { return true; }
    long versionCUDART() const override { return CUDART_VERSION; }
    int getNumGPUs() const override { return deviceCount(); }
    DeviceIndex deviceCount() const override { return c10::cuda::device_count(); }
    DeviceIndex getCurrentDevice() const override { return c10::cuda::current_device(); }
    DeviceIndex current_device() const override { return getCurrentDevice(); }
    void deviceSynchronize(DeviceIndex index) const override { c10::cuda::detail::backend().synchronizeDevice(index); }
    const at::Generator& getDefaultGenerator(DeviceIndex) const override { return default_generator; }
    c10::Allocator* getCUDADeviceAllocator() const override { return &DeviceAllocator::instance(); }

    at::Generator getNewGenerator(DeviceIndex index) const override {
        return at::make_generator<Generator>(Device(c10::kCUDA, index), at::detail::createCPUGenerator());
    }

    c10::Allocator* getPinnedMemoryAllocator() const override {
        static auto* allocator = new PinnedAllocator;
        return allocator;
    }

    bool isPinnedPtr(const void* data) const override { return attributes(data).type == cudaMemoryTypeHost; }

    Device getDeviceFromPtr(void* data) const override {
        return Device(c10::kCUDA, static_cast<DeviceIndex>(attributes(data).device));
    }

private:
    static cudaPointerAttributes attributes(const void* data) {
        cudaPointerAttributes attributes{};
        C10_CUDA_CHECK(cudaPointerGetAttributes(&attributes, data));
        return attributes;
    }
};

}  // namespace softwarp
