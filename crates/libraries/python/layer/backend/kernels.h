// Runs an operator's CPU kernel, on CPU tensors, so that it rounds as its CUDA kernel does.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstring>
#include <initializer_list>
#include <string_view>

namespace softwarp {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::IValue;
using c10::OperatorHandle;
using c10::Stack;

inline bool is_one_of(const OperatorHandle& op, std::initializer_list<std::string_view> names) {
    const auto name = std::string_view(op.operator_name().name).substr(std::strlen("aten::"));
    return std::find(names.begin(), names.end(), name) != names.end();
}

// Whether a GPU sums in f32 and rounds once, where the CPU kernel would round its partial sums to 16 bits.
inline bool sums_in_f32(const OperatorHandle& op) {
    return is_one_of(op, {"mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_", "addbmm", "addbmm_", "addmv", "addmv_",
                          "dot", "convolution", "convolution_backward", "native_layer_norm",
                          "native_layer_norm_backward", "native_group_norm", "native_group_norm_backward",
                          "embedding_dense_backward", "sum", "mean", "cumsum", "nll_loss_forward"});
}

// The 16-bit type that the operator is to be widened from, if any. Mixed types are left for the kernel to refuse.
inline std::optional<at::ScalarType> narrow_type(const OperatorHandle& op, c10::ArrayRef<IValue> arguments) {
    if (arguments.empty() || !arguments.front().isTensor() || !sums_in_f32(op)) return std::nullopt;
    const at::ScalarType type = arguments.front().toTensor().scalar_type();
    if (type != at::kHalf && type != at::kBFloat16) return std::nullopt;
    for (size_t index = 0; index < arguments.size(); ++index) {
        const IValue& argument = arguments[index];
        const std::string& name = op.schema().arguments()[index].name();
        const bool is_float = argument.isTensor() && argument.toTensor().defined() && argument.toTensor().is_floating_point();
        const bool is_statistic = name == "mean" || name == "rstd";
        if (is_float && argument.toTensor().scalar_type() != type && !is_statistic) return std::nullopt;
        if (name == "dtype" && !argument.isNone()) return std::nullopt;
    }
    return type;
}

inline void run_cpu_kernel(const OperatorHandle& op, Stack* stack) {
    const auto narrow = narrow_type(op, torch::jit::last(*stack, op.schema().arguments().size()));
    if (!narrow) return op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);

    // Each wide tensor, with the argument that it stands for.
    std::vector<std::pair<Tensor, Tensor>> widened;
    for (auto argument = stack->end() - op.schema().arguments().size(); argument != stack->end(); ++argument) {
        if (argument->isTensor() && argument->toTensor().defined() && argument->toTensor().scalar_type() == *narrow) {
            const Tensor tensor = argument->toTensor();
            *argument = widened.emplace_back(tensor.to(at::kFloat), tensor).first;
        }
    }
    op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);

    const auto first = stack->end() - op.schema().returns().size();
    // On a GPU a layer norm's mean and deviation stay in f32.
    const auto last = is_one_of(op, {"native_layer_norm"}) ? first + 1 : stack->end();
    for (auto result = first; result != last; ++result) {
        const Tensor wide = result->toTensor();
        const auto written = std::ranges::find_if(widened, [&](const auto& pair) { return pair.first.is_same(wide); });
        if (written != widened.end()) {
            if (written->second.sizes() != wide.sizes()) written->second.resize_(wide.sizes());
            *result = written->second.copy_(wide);
        } else if (wide.defined()) {
            *result = wide.to(*narrow);
        }
    }
}

}  // namespace softwarp
