"""A mistake in a kernel of CuPy's, and one in a kernel of Numba's."""

import cupy
import numpy as np
from numba import cuda

# The array is far smaller than the least that CuPy's pool hands out.
fill = cupy.RawKernel('extern "C" __global__ void fill(float *to) { to[threadIdx.x] = 1; }', "fill")
short = cupy.empty(30, np.float32)  # planted: overrun
fill((1,), (32,), (short,))  # planted: overrun


@cuda.jit
def reverse(numbers):
    tile = cuda.shared.array(64, np.float32)
    tile[cuda.threadIdx.x] = numbers[cuda.threadIdx.x]  # planted: race
    numbers[cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x]  # planted: race


reverse[1, 64](cuda.to_device(np.ones(64, np.float32)))  # planted: race
cuda.synchronize()
