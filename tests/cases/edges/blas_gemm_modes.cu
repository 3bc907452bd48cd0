// flags: -lcublas
// cublasGemmEx: reduced-precision compute modes, int8 layouts and alignment, and algorithm numbers.
#include "probe.h"

#include <cmath>
#include <initializer_list>
#include <cublas_v2.h>
static void show(cublasStatus_t s) { printf(" %s", cublasGetStatusName(s)); }
static cublasHandle_t H() { static cublasHandle_t h; if (!h) cublasCreate(&h); return h; }
static float* F(std::initializer_list<float> v) { return dev<float>(v.size(), v.begin()); }
static void number(double v) { std::isnan(v) ? printf(" nan") : printf(" %.9g", v); }
static void dump(const float* p, int n) { for (int i = 0; i < n; i++) number(get(p + i)); }
static const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
static const float zero = 0, one = 1, two = 2;
#include <cuda_bf16.h>
template <class E> static E* filled(int n, E first, E rest, int period = 1 << 30) {
    E* v = new E[n];
    for (int i = 0; i < n; i++) v[i] = i % period ? rest : first;
    return dev<E>(n, v);
}
static const int S = 256;
// Every element of the result is S * a * b.
static void f32(cublasComputeType_t how, float a, float b) {
    float* c = dev<float>(S * S);
    show(cublasGemmEx(H(), T, N, S, S, S, &one, filled(S * S, a, a), CUDA_R_32F, S, filled(S * S, b, b), CUDA_R_32F, S, &zero, c, CUDA_R_32F, S, how, CUBLAS_GEMM_DEFAULT));
    dump(c, 1);
}
static void sgemm(cublasMath_t mode) {
    float *c = dev<float>(S * S), a = 1 + 0x1p-12f;
    cublasSetMathMode(H(), mode);
    show(cublasSgemm(H(), T, N, S, S, S, &one, filled(S * S, a, a), S, filled(S * S, 1.f, 1.f), S, &zero, c, S));
    cublasSetMathMode(H(), CUBLAS_DEFAULT_MATH);
    dump(c, 1);
}
PROBE("Sgemm, default math, 256 * (1 + 2^-12)") { sgemm(CUBLAS_DEFAULT_MATH); }
PROBE("Sgemm, TF32 math, 256 * (1 + 2^-12)") { sgemm(CUBLAS_TF32_TENSOR_OP_MATH); }
PROBE("Sgemm, TENSOR_OP_MATH, 256 * (1 + 2^-12)") { sgemm(CUBLAS_TENSOR_OP_MATH); }
PROBE("FAST_TF32, 256 * (1 + 2^-12)") { f32(CUBLAS_COMPUTE_32F_FAST_TF32, 1 + 0x1p-12f, 1); }
PROBE("FAST_16BF, 256 * (1 + 2^-9)") { f32(CUBLAS_COMPUTE_32F_FAST_16BF, 1 + 0x1p-9f, 1); }
PROBE("FAST_16F, 256 * 131072") { f32(CUBLAS_COMPUTE_32F_FAST_16F, 131072, 1); }
PROBE("Hgemm, 4096 + 255 / 16") {
    __half h1 = 1.f, h0 = 0.f, *c = dev<__half>(S * S);
    show(cublasHgemm(H(), T, N, S, S, S, &h1, filled<__half>(S * S, 4096.f, 0.0625f, S), S, filled<__half>(S * S, 1.f, 1.f), S, &h0, c, S));
    number((float)get(c));
}
PROBE("Hgemm, sum 262144 scaled by 1/256") {
    __half alpha = 1.f / 256, h0 = 0.f, *c = dev<__half>(S * S), *a = filled<__half>(S * S, 32.f, 32.f);
    show(cublasHgemm(H(), T, N, S, S, S, &alpha, a, S, a, S, &h0, c, S));
    number((float)get(c));
}
PROBE("f16 in f32, 4096 terms of 0.1 * 0.3") {
    const int K = 4096; float* c = dev<float>(64 * 64);
    show(cublasGemmEx(H(), T, N, 64, 64, K, &one, filled<__half>(64 * K, .1f, .1f), CUDA_R_16F, K, filled<__half>(64 * K, .3f, .3f), CUDA_R_16F, K, &zero, c, CUDA_R_32F, 64, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    dump(c, 1);
}
static void typed(cudaDataType in, cudaDataType out, cublasComputeType_t how, int algorithm = CUBLAS_GEMM_DEFAULT) {
    char* p = dev<char>(3 << 14); double factors[2] = {};
    memcpy(factors, &one, 4);
    show(cublasGemmEx(H(), T, N, 32, 32, 32, factors, p, in, 32, p + (1 << 14), in, 32, factors + 1, p + (2 << 14), out, 32, how, (cublasGemmAlgo_t)algorithm));
}
PROBE("f16 inputs with FAST_TF32") { typed(CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F_FAST_TF32); }
PROBE("bf16 inputs with FAST_16F") { typed(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F_FAST_16F); }
PROBE("bf16 inputs with FAST_16BF") { typed(CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_16BF); }
PROBE("int8 inputs with FAST_TF32") { typed(CUDA_R_8I, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32); }
PROBE("f16 inputs with EMULATED_16BFX9") { typed(CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F_EMULATED_16BFX9); }
PROBE("f32 inputs, f16 output") { typed(CUDA_R_32F, CUDA_R_16F, CUBLAS_COMPUTE_32F); }
PROBE("fp8 inputs, bf16 output") { typed(CUDA_R_8F_E4M3, CUDA_R_16BF, CUBLAS_COMPUTE_32F); }
PROBE("compute type given as CUDA_R_32F") { typed(CUDA_R_32F, CUDA_R_32F, (cublasComputeType_t)CUDA_R_32F); }
PROBE("algorithm 5000") { typed(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 5000); }
PROBE("algorithm -7") { typed(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, -7); }
static void int8(cublasOperation_t ta, cublasOperation_t tb, int m, int n, int k, int ld, int ldc, int shift = 0, int alpha = 1) {
    int beta = 0, *c = dev<int>(4096); signed char* a = filled<signed char>(8192, 1, 1);
    show(cublasGemmEx(H(), ta, tb, m, n, k, &alpha, a + shift, CUDA_R_8I, ld, a, CUDA_R_8I, ld, &beta, c, CUDA_R_32I, ldc, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
    printf(" %d", get(c));
}
PROBE("int8 NN") { int8(N, N, 32, 32, 32, 32, 32); }
PROBE("int8 NT") { int8(N, T, 32, 32, 32, 32, 32); }
PROBE("int8 TT") { int8(T, T, 32, 32, 32, 32, 32); }
PROBE("int8 TN with k 30") { int8(T, N, 32, 32, 30, 32, 32); }
PROBE("int8 TN with m 7, n 5, ldc 7") { int8(T, N, 7, 5, 32, 32, 7); }
PROBE("int8 NN with m 7, n 5, k 9") { int8(N, N, 7, 5, 9, 12, 7); }
PROBE("int8 TN with lda 30") { int8(T, N, 32, 32, 30, 30, 32); }
PROBE("int8 TN with alpha 3") { int8(T, N, 32, 32, 32, 32, 32, 0, 3); }
PROBE("int8 TN with A one byte off") { int8(T, N, 32, 32, 32, 32, 32, 1); }
PROBE("f16 batch by pointers, members 2 bytes off, k 64") {
    __half *a = filled<__half>(16384, 1.f, 1.f), *c = dev<__half>(16384), *as[2] = {a + 1, a + 4097}, *cs[2] = {c + 1, c + 4097};
    void **da = (void**)dev<__half*>(2, as), **dc = (void**)dev<__half*>(2, cs);
    show(cublasGemmBatchedEx(H(), T, N, 64, 64, 64, &one, da, CUDA_R_16F, 64, da, CUDA_R_16F, 64, &zero, dc, CUDA_R_16F, 64, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    number((float)get(c + 1));
}
PROBE("f32 batch by pointers, members 4 bytes off") {
    float *a = filled(16384, 1.f, 1.f), *c = dev<float>(16384), *as[2] = {a + 1, a + 4097}, *cs[2] = {c + 1, c + 4097};
    float **da = dev<float*>(2, as), **dc = dev<float*>(2, cs);
    show(cublasSgemmBatched(H(), T, N, 64, 64, 64, &one, da, 64, da, 64, &zero, dc, 64, 2)); dump(c + 1, 1);
}
FRESH("NVIDIA_TF32_OVERRIDE=1, default math") { setenv("NVIDIA_TF32_OVERRIDE", "1", 1); sgemm(CUBLAS_DEFAULT_MATH); }
