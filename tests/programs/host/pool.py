"""Keeps device memory to the end in a pool of Python integers, and probes with a call that fails."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")


def allocate() -> int:
    address = ctypes.c_uint64()
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(256)) == 0
    value = address.value
    address.value = 0
    return value


context = ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 99) != 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
pool = [allocate() for _ in range(1000)]
print("ok")
