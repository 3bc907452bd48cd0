// The random numbers of `cuda` tensors.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/hash.h>

#include <atomic>

#include "capture.h"

namespace softwarp {

#ifdef SOFTWARP_GPU_BUILD

// A CPU generator for one operator. PyTorch's own has a seed and an offset, which each use moves on.
inline at::Generator host_generator(at::Generator generator) {
    // During a capture it refuses to be asked.
    static std::atomic<uint64_t> captured = 0;
    if (Capture::current()) return at::detail::createCPUGenerator(++captured);
    const std::lock_guard lock(generator.mutex());
    const uint64_t offset = generator.get_offset();
    generator.set_offset(offset + 4);
    return at::detail::createCPUGenerator(c10::twang_mix64(c10::twang_mix64(generator.current_seed()) + offset));
}

#else

// To PyTorch it is a `cuda` generator. CPU kernels draw on the one inside it.
class Generator final : public c10::GeneratorImpl {
public:
    Generator(c10::Device device, at::Generator host)
        : GeneratorImpl(device, c10::DispatchKeySet()), host_(std::move(host)) {}

    const at::Generator& host() const { return host_; }

    void set_current_seed(uint64_t seed) override { host_.set_current_seed(seed); }
    uint64_t current_seed() const override { return host_.current_seed(); }
    uint64_t seed() override { return host_.seed(); }
    void set_state(const c10::TensorImpl& state) override { host_.unsafeGetGeneratorImpl()->set_state(state); }
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override { return host_.getIntrusivePtr()->get_state(); }
    void set_offset(uint64_t) override { unsupported("the offset of a `cuda` generator"); }
    uint64_t get_offset() const override { unsupported("the offset of a `cuda` generator"); }

private:
    Generator* clone_impl() const override { return new Generator(device(), host_.clone()); }

    at::Generator host_;
};

// That of all devices. Python sets it.
inline at::Generator default_generator;

inline at::Generator host_generator(const at::Generator& generator) { return generator.get<Generator>()->host(); }

#endif

}  // namespace softwarp
