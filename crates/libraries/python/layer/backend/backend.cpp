// A `cuda` back end for a CPU build of PyTorch: what it registers, and the functions that Python calls.
//
// This is the one translation unit, because PyTorch's headers take most of the time to compile. It must be loaded
// before torch._C, since PyTorch looks for an accelerator only once.
#include <torch/library.h>

#include "operators.h"
#include "stable.h"

namespace at {
// PyTorch looks for this name.
using CUDAHooks = softwarp::Hooks;
REGISTER_CUDA_HOOKS(CUDAHooks);
}  // namespace at

namespace softwarp {
namespace {

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

template <void (*kernel)(const OperatorHandle&, Stack*)>
torch::CppFunction boxed() {
    return torch::CppFunction::makeFromBoxedFunction<kernel>();
}

bool is_view(const c10::FunctionSchema& schema) {
    const auto* alias = schema.returns().empty() ? nullptr : schema.returns().front().alias_info();
    return alias && !alias->isWrite();
}

// Gives a CUDA kernel to each of PyTorch's operators that has a CPU kernel. Registrations last as long as their
// library.
void register_operators() {
    auto& aten = *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, __LINE__);
    aten.impl("empty.memory_format", TORCH_FN(empty));
    aten.impl("empty_strided", TORCH_FN(empty_strided));
    aten.impl("copy_", boxed<copy>());
    aten.impl("record_stream", boxed<record_stream>());
    // These would choose among a GPU's algorithms.
    for (const char* name : {"convolution", "convolution_backward"}) aten.impl(name, boxed<run_on_host>());
    auto& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
        const auto op = name.getNamespace() == "aten" ? dispatcher.findSchema(name) : std::nullopt;
        if (op && op->hasKernelForDispatchKey(DispatchKey::CPU) && !op->hasKernelForDispatchKey(DispatchKey::CUDA)) {
            aten.impl(c10::toString(name).c_str(), is_view(op->schema()) ? boxed<make_view>() : boxed<run_on_host>());
        }
    }
    auto& others = *new torch::Library(torch::Library::IMPL, "_", DispatchKey::CUDA, __FILE__, __LINE__);
    others.fallback(boxed<refuse>());
}

}  // namespace

extern "C" {

// `generator` belongs to a `torch.Generator`. Operators that Python has given a CUDA kernel keep it.
void softwarp_torch_start(c10::GeneratorImpl* generator) {
    default_generator = at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(generator));
    c10::SetAllocator(c10::kCUDA, &DeviceAllocator::instance());
    torch::profiler::impl::registerCUDAMethods(new ProfilerEvents);
    register_operators();
}

void softwarp_torch_find_lines_with(PythonLine::Finder finder) { PythonLine::finder = finder; }

DeviceAllocator::Usage softwarp_torch_usage(int device, bool reset_peak) {
    return DeviceAllocator::instance().usage(static_cast<DeviceIndex>(device), reset_peak);
}

int softwarp_torch_cuda_version() { return CUDART_VERSION; }
}

}  // namespace softwarp
