// The CPU device's functions for this layer, which crates/libraries/cuda/src/tensors.rs defines and describes.
#pragma once

#include <softwarp/c10_cuda.h>

#include <atomic>
#include <climits>

namespace softwarp {

enum Use : uint32_t { kWrites = 1, kReadsAll = 2, kReadsSome = 4 };

struct Operand {
    const void* address;
    uint64_t element_size;
    const int64_t* sizes;
    const int64_t* strides;
    uint32_t dimensions;
    uint32_t uses;
};

extern "C" {
cudaError_t softwarpTensorMemory(void** pointer, size_t size, uint32_t pinned);
cudaError_t softwarpHostView(void** view, const void* address, size_t size);
cudaError_t softwarpAwaitTurn(cudaStream_t stream);
cudaError_t softwarpOperatorRan(const char* name, const Operand* operands, size_t count, cudaStream_t stream);
void softwarpSetCallSite(const char* file, uint32_t line);
void softwarpUnsupported(const char* what);

// The interpreter's, declared here so that its headers need not be installed.
int PyGILState_Ensure();
void PyGILState_Release(int state);
void PyErr_Fetch(struct _object** type, struct _object** value, struct _object** traceback);
void PyErr_Restore(struct _object* type, struct _object* value, struct _object* traceback);
}

[[noreturn]] inline void unsupported(const std::string& what) {
    softwarpUnsupported(what.c_str());
    C10_THROW_ERROR(NotImplementedError, "softwarp does not emulate " + what);
}

// While it lives, `check` and `profile` ascribe this thread's CUDA calls to the line of Python that is running.
class PythonLine {
public:
    // Writes the file's name and returns the line, or returns 0.
    using Finder = uint32_t (*)(char* file, size_t capacity);
    // Null unless the program is being checked or profiled.
    static inline std::atomic<Finder> finder;

    PythonLine() {
        const Finder find = finder;
        char file[PATH_MAX];
        if (const uint32_t line = find && !is_set ? ask(find, file, sizeof file) : 0) {
            softwarpSetCallSite(file, line);
            is_set = is_outermost_ = true;
        }
    }

    ~PythonLine() {
        if (is_outermost_) {
            softwarpSetCallSite(nullptr, 0);
            is_set = false;
        }
    }

    PythonLine(const PythonLine&) = delete;

private:
    // A tensor may be freed while an exception is on its way, which the finder must neither see nor lose.
    static uint32_t ask(Finder find, char* file, size_t capacity) {
        const int state = PyGILState_Ensure();
        _object *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        const uint32_t line = find(file, capacity);
        PyErr_Restore(type, value, traceback);
        PyGILState_Release(state);
        return line;
    }

    static inline thread_local bool is_set = false;
    bool is_outermost_ = false;
};

}  // namespace softwarp
