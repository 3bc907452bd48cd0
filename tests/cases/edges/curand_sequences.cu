// flags: -lcurand
// cuRAND's host API on the device: the first values of each generator, orderings, offsets, and misaligned outputs.
#include "probe.h"

#include <curand.h>
static void show(curandStatus_t s) {
    const char* name = s == 0 ? "SUCCESS" : s == 103 ? "TYPE_ERROR" : s == 104 ? "OUT_OF_RANGE" : s == 105 ? "LENGTH_NOT_MULTIPLE" : s == 201 ? "LAUNCH_FAILURE" : s == 202 ? "PREEXISTING_FAILURE" : nullptr;
    name ? printf(" %s", name) : printf(" status %d", s);
}
static curandGenerator_t make(curandRngType_t type) {
    curandGenerator_t g; curandCreateGenerator(&g, type);
    if (type < CURAND_RNG_QUASI_DEFAULT) curandSetPseudoRandomGeneratorSeed(g, 1234);
    return g;
}
static void bits(curandGenerator_t g, int n = 8192) { unsigned* p = dev<unsigned>(n); show(curandGenerate(g, p, n)); printf(" %08x %08x %08x", get(p), get(p + 1), get(p + n - 1)); }
static void ordered(curandRngType_t type, curandOrdering_t order) { auto g = make(type); show(curandSetGeneratorOrdering(g, order)); bits(g); }
static const auto XORWOW = CURAND_RNG_PSEUDO_XORWOW, PHILOX = CURAND_RNG_PSEUDO_PHILOX4_32_10, MRG = CURAND_RNG_PSEUDO_MRG32K3A, MT = CURAND_RNG_PSEUDO_MT19937, MTGP = CURAND_RNG_PSEUDO_MTGP32;
PROBE("XORWOW (control)") { bits(make(XORWOW)); }
PROBE("Philox (control)") { bits(make(PHILOX)); }
PROBE("MRG32k3a") { bits(make(MRG)); }
PROBE("MTGP32") { bits(make(MTGP)); }
PROBE("MT19937") { bits(make(MT)); }
PROBE("scrambled Sobol") { bits(make(CURAND_RNG_QUASI_SCRAMBLED_SOBOL32)); }
PROBE("XORWOW, seeded ordering") { ordered(XORWOW, CURAND_ORDERING_PSEUDO_SEEDED); }
PROBE("XORWOW, legacy ordering") { ordered(XORWOW, CURAND_ORDERING_PSEUDO_LEGACY); }
PROBE("XORWOW, dynamic ordering") { ordered(XORWOW, CURAND_ORDERING_PSEUDO_DYNAMIC); }
PROBE("Philox, legacy ordering") { ordered(PHILOX, CURAND_ORDERING_PSEUDO_LEGACY); }
PROBE("Philox, seeded ordering") { show(curandSetGeneratorOrdering(make(PHILOX), CURAND_ORDERING_PSEUDO_SEEDED)); }
PROBE("MT19937, dynamic ordering") { show(curandSetGeneratorOrdering(make(MT), CURAND_ORDERING_PSEUDO_DYNAMIC)); }
PROBE("MTGP32 with an offset") { show(curandSetGeneratorOffset(make(MTGP), 5)); }
PROBE("MT19937 with an offset") { show(curandSetGeneratorOffset(make(MT), 5)); }
PROBE("Philox doubles") { double* p = dev<double>(8); show(curandGenerateUniformDouble(make(PHILOX), p, 8)); printf(" %.12f %.12f", get(p), get(p + 1)); }
PROBE("XORWOW Poisson") { unsigned* p = dev<unsigned>(8); show(curandGeneratePoisson(make(XORWOW), p, 8, 20)); for (int i = 0; i < 4; i++) printf(" %u", get(p + i)); }
static void mixed(curandRngType_t type) {
    auto g = make(type); float* p = dev<float>(1000);
    show(curandGenerateUniform(g, p, 101)); show(curandGenerateNormal(g, p, 1000, 0, 1)); printf(" %.4f %.4f", get(p), get(p + 999));
    show(curandGenerateUniform(g, p, 10)); printf(" %.7f", get(p));
}
PROBE("XORWOW uniform, normal, uniform") { mixed(XORWOW); }
PROBE("Philox uniform, normal, uniform") { mixed(PHILOX); }
PROBE("XORWOW seeded again with the same seed") { auto g = make(XORWOW); bits(g, 100); curandSetPseudoRandomGeneratorSeed(g, 1234); bits(g, 100); }
PROBE("Philox seeded again with the same seed") { auto g = make(PHILOX); bits(g, 100); curandSetPseudoRandomGeneratorSeed(g, 1234); bits(g, 100); }
PROBE("Philox normal, odd count") { show(curandGenerateNormal(make(PHILOX), dev<float>(8), 7, 0, 1)); }
PROBE("MTGP32 normal, odd count") { show(curandGenerateNormal(make(MTGP), dev<float>(8), 7, 0, 1)); }
PROBE("XORWOW captured, launched twice") {
    auto g = make(XORWOW); unsigned* p = dev<unsigned>(64); cudaStream_t s; cudaGraph_t graph; cudaGraphExec_t exec; cudaStreamCreate(&s);
    curandSetStream(g, s); curandGenerate(g, p, 64); cudaDeviceSynchronize();
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); show(curandGenerate(g, p, 64)); cudaError_t e = cudaStreamEndCapture(s, &graph); show(e);
    if (e || cudaGraphInstantiate(&exec, graph, 0)) return;
    for (int i = 0; i < 2; i++) cudaGraphLaunch(exec, s), printf(" %08x", get(p));
}
PROBE("XORWOW first used while capturing") {
    auto g = make(XORWOW); unsigned* p = dev<unsigned>(64); cudaStream_t s; cudaGraph_t graph; cudaStreamCreate(&s); curandSetStream(g, s);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); show(curandGenerate(g, p, 64)); show(cudaStreamEndCapture(s, &graph));
}
PROBE("XORWOW normal into an address 4 bytes off") { show(curandGenerateNormal(make(XORWOW), dev<float>(1024) + 1, 512, 0, 1)); }
PROBE("Philox uniform into an address 4 bytes off") { show(curandGenerateUniform(make(PHILOX), dev<float>(1024) + 1, 512)); }
