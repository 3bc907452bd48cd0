"""What `torch.cuda` expects of `torch._C` in a CUDA build, so that the rest of it can stay PyTorch's own.

Streams and events are PyTorch's generic ones, which reach the backend by themselves.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch import _C

from . import native

TESTED_VERSIONS = "2.13"

#: `c10::DeviceType::CUDA`
_CUDA = 1
#: More than any version's `cudaDeviceProp`, which starts with the name.
_PROPERTIES_SIZE = 4096
#: The `cudaDeviceAttr` of each property.
_ATTRIBUTES = {
    "major": 75,
    "minor": 76,
    "multi_processor_count": 16,
    "max_threads_per_block": 1,
    "max_threads_per_multi_processor": 39,
    "regs_per_multiprocessor": 82,
    "shared_memory_per_block": 8,
    "shared_memory_per_block_optin": 97,
    "shared_memory_per_multiprocessor": 81,
    "warp_size": 10,
    "L2_cache_size": 38,
    "clock_rate": 13,
    "memory_clock_rate": 36,
    "memory_bus_width": 37,
    "is_integrated": 18,
    "is_multi_gpu_board": 84,
}

_is_in_bad_fork = False


class _Stream(_C.Stream):
    priority = 0

    def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **identity: int) -> Any:
        torch.cuda.init()
        if not identity:
            handle = _C.Stream("cuda", priority=priority).stream_id if stream_ptr is None else stream_ptr
            identity = {"stream_id": handle, "device_index": _current_device(), "device_type": _CUDA}
        stream = super().__new__(cls, **identity)
        stream.priority = priority
        return stream

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)


class _Event:
    """Holds a generic event, whose `elapsed_time` would refuse a subclass."""

    _event: Any

    def __new__(cls, enable_timing: bool = False, interprocess: bool = False, **hints: bool) -> Any:
        if interprocess:
            native.unsupported("events that are shared between PyTorch processes")
        self = super().__new__(cls)
        self._event = _C.Event("cuda", enable_timing=enable_timing)
        return self

    def record(self, stream: _Stream) -> None:
        self._event.record(stream)

    def wait(self, stream: _Stream) -> None:
        self._event.wait(stream)

    def query(self) -> bool:
        return bool(self._event.query())

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed_time(self, end: _Event) -> float:
        return float(self._event.elapsed_time(end._event))

    @property
    def device(self) -> torch.device:
        return self._event.device

    @property
    def cuda_event(self) -> int:
        return int(self._event.event_id)


def _initialise() -> None:
    os.register_at_fork(after_in_child=_note_fork)
    native.say(
        f"PyTorch {torch.__version__} has an emulated `cuda` device: its own operators run on its CPU back end, "
        f"and your kernels on softwarp (tested with {TESTED_VERSIONS}; see docs/guide/pytorch.md)"
    )


def _note_fork() -> None:
    global _is_in_bad_fork
    _is_in_bad_fork = True


def _current_device() -> int:
    return native.ask("cudaGetDevice")


def _exchange_device(device: int) -> int:
    """A negative number changes nothing."""
    if device < 0:
        return -1
    previous = _current_device()
    native.call("cudaSetDevice", device)
    return previous


def _current_stream(device: int) -> tuple[int, int, int]:
    return _C._accelerator_getStream(device).stream_id, device, _CUDA


def _memory_info(device: int) -> tuple[int, int]:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with torch.cuda.device(device):
        native.call("cudaMemGetInfo", ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


def _memory_statistics(device: int) -> dict[str, object]:
    usage = native.usage(device)
    counts = {"all": {"current": usage.current, "peak": usage.peak}}
    return {f"{name}_bytes": counts for name in ("allocated", "reserved", "active", "requested")}


def _reset_peak(device: int) -> None:
    native.usage(device, reset_peak=True)


def _properties(device: int) -> SimpleNamespace:
    name = ctypes.create_string_buffer(_PROPERTIES_SIZE)
    native.call("cudaGetDeviceProperties", name, device)
    numbers = {key: native.ask("cudaDeviceGetAttribute", number, device) for key, number in _ATTRIBUTES.items()}
    return SimpleNamespace(name=name.value.decode(), total_memory=_memory_info(device)[1], **numbers)


def _new_storage(cls: type, *arguments: Any, **keywords: Any) -> Any:
    """`torch.UntypedStorage`, whose constructor knows only the devices of its build."""
    device = torch.device(keywords.get("device") or "cpu")
    if device.type != "cuda":
        return _C.StorageBase.__new__(cls, *arguments, **keywords)
    content = arguments[0] if arguments else keywords.get("size", 0)
    make = torch.empty if isinstance(content, int) else torch.tensor
    return make(content, dtype=torch.uint8, device=device).untyped_storage()


class _LegacyType(type):
    """The type of `torch.cuda.FloatTensor` and its like, which a CPU build refuses to call."""

    dtype: torch.dtype

    def __call__(cls, *arguments: object, device: object = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device=device or "cuda").new(*arguments)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


def _legacy_types() -> dict[str, type]:
    """`Tensor.type` knows them by their full names."""
    originals = {name: value for name, value in vars(torch.cuda).items() if type(value) is type(torch.FloatTensor)}
    return {name: _LegacyType(f"torch.cuda.{name}", (), {"dtype": old.dtype}) for name, old in originals.items()}


def _refusal(what: str) -> Callable[..., NoReturn]:
    return lambda *arguments, **keywords: native.unsupported(what)


def _nothing(*arguments: object) -> int:
    return 0


def install(binary: ModuleType) -> None:
    """Runs before `torch.cuda` is imported."""
    torch.version.cuda = native.cuda_version()
    graphs = _refusal("PyTorch's CUDA graphs")
    history = _refusal("the history of PyTorch's caching allocator")
    vars(binary).update(
        _CudaStreamBase=_Stream,
        _CudaEventBase=_Event,
        _CUDAGraph=type("_CUDAGraph", (), {"__new__": graphs}),
        _graph_pool_handle=graphs,
        _cuda_isCurrentStreamCapturing=lambda: False,
        _cuda_init=_initialise,
        _cuda_isInBadFork=lambda: _is_in_bad_fork,
        _cuda_getArchFlags=lambda: "sm_90",
        _cuda_getDeviceCount=lambda: native.ask("cudaGetDeviceCount"),
        _cuda_getDevice=_current_device,
        _cuda_setDevice=_exchange_device,
        _cuda_exchangeDevice=_exchange_device,
        # `torch.compile` tells these two apart by identity.
        _cuda_maybeExchangeDevice=lambda device: _exchange_device(device),
        _cuda_synchronize=lambda: native.call("cudaDeviceSynchronize"),
        _cuda_getCurrentStream=_current_stream,
        _cuda_getCurrentRawStream=lambda device: _current_stream(device)[0],
        _cuda_getDefaultStream=lambda device: (0, device, _CUDA),
        _cuda_setStream=lambda **identity: _C._accelerator_setStream(_C.Stream(**identity)),
        _cuda_memoryStats=_memory_statistics,
        _cuda_resetPeakMemoryStats=_reset_peak,
        _cuda_resetAccumulatedMemoryStats=_nothing,
        _cuda_emptyCache=_nothing,
        _cuda_ipc_collect=_nothing,
        _cuda_canDeviceAccessPeer=lambda *devices: bool(native.ask("cudaDeviceCanAccessPeer", *devices)),
        _accelerator_isAllocatorInitialized=lambda: True,
        _accelerator_getDeviceStats=_memory_statistics,
        _accelerator_getMemoryInfo=_memory_info,
        _accelerator_resetPeakStats=_reset_peak,
        _accelerator_emptyCache=_nothing,
        _cuda_memorySnapshot=history,
        _cuda_record_memory_history=history,
        _cuda_getCurrentBlasHandle=_refusal("PyTorch's cuBLAS handle in Python"),
        _cuda_jiterator_compile_and_launch_kernel=_refusal("PyTorch's jiterator"),
        _cudart=SimpleNamespace(
            cudaMemGetInfo=_memory_info,
            cudaProfilerStart=lambda: native.call("cudaProfilerStart"),
            cudaProfilerStop=lambda: native.call("cudaProfilerStop"),
            cudaError=SimpleNamespace(success=0),
        ),
        _nvtx=SimpleNamespace(
            **dict.fromkeys(("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA"), _nothing)
        ),
    )


def finish() -> None:
    """Runs once all of `torch` is imported."""
    generator = torch.Generator("cuda:0")
    native.start(generator._cdata)
    vars(torch.cuda).update(
        _legacy_types(),
        memory_summary=_refusal("the summary of PyTorch's caching allocator"),
        default_generators=(generator,) * native.ask("cudaGetDeviceCount"),
        _get_device_properties=_properties,
        # A real GPU's management library would count the wrong devices.
        _device_count_nvml=lambda: -1,
    )
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)
    torch.backends.cuda.is_built = lambda: True
    # Otherwise each recurrent layer warns that there is no cuDNN.
    torch.backends.cudnn.enabled = False
