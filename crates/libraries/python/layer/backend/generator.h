// The random numbers of `cuda` tensors.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "softwarp.h"

namespace softwarp {

// To PyTorch it is a `cuda` generator. CPU kernels draw on the one inside it.
class Generator final : public c10::GeneratorImpl {
public:
    Generator(c10::Device device, at::Generator host)
        : GeneratorImpl(device, c10::DispatchKeySet()), host_(std::move(host)) {}

    static const at::Generator& host(const at::Generator& generator) {
        const c10::DeviceType type = generator.device().type();
        TORCH_CHECK(type == c10::kCUDA, "Expected a 'cuda' device type for generator but found '", type, "'");
        return generator.get<Generator>()->host_;
    }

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

}  // namespace softwarp
