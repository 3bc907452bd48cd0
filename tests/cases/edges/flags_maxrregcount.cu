// flags: -maxrregcount=32 -Xptxas -dlcm=ca
// Options for ptxas: -maxrregcount is the usual cure for "too many resources requested for launch".
#include "probe.h"

// Keeps about a hundred values alive.
__global__ void heavy(float* p, int rounds) {
    float v[100];
#pragma unroll
    for (int i = 0; i < 100; i++) v[i] = p[i];
    for (int r = 0; r < rounds; r++)
#pragma unroll
        for (int i = 0; i < 100; i++) v[i] = v[i] * v[(i + 7) % 100] + 1;
#pragma unroll
    for (int i = 0; i < 100; i++) p[128 + threadIdx.x * 100 + i] = v[i];
}
PROBE("attributes") { cudaFuncAttributes a; cudaFuncGetAttributes(&a, heavy); printf(" registers %d, threads %d, spills %d, cacheModeCA %d", a.numRegs, a.maxThreadsPerBlock, a.localSizeBytes > 0, a.cacheModeCA); }
PROBE("blocks of 256 threads") { int n; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, heavy, 256, 0); printf(" %d", n); }
PROBE("launch of 1024 threads") { heavy<<<1, 1024>>>(dev<float>(1 << 17), 1); show(cudaGetLastError()); }
