// flags: -lcublas
// cuBLAS levels 1 to 3 at their edges: zero factors with NaN, zero and negative steps, sums near overflow, aliasing.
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
static const auto LOW = CUBLAS_FILL_MODE_LOWER;
static void words(const void* p, int n) { for (int i = 0; i < n; i++) printf(" %08x", get((const unsigned*)p + i)); }
static float* odd_bits() { unsigned v[4] = {0x7f800001, 0xff812345, 0x7fc12345, 1}; return (float*)dev<unsigned>(4, v); }

PROBE("scal by 0 of nan, inf, -1") { float* x = F({NAN, INFINITY, -1}); show(cublasSscal(H(), 3, &zero, x, 1)); dump(x, 3); }
PROBE("scal with step -1") { float* x = F({1, 2, 3}); show(cublasSscal(H(), 3, &two, x, -1)); dump(x, 3); }
PROBE("axpy with alpha 0 and nan in x") { float *x = F({NAN, 1}), *y = F({5, 6}); show(cublasSaxpy(H(), 2, &zero, x, 1, y, 1)); dump(y, 2); }
PROBE("axpy with alpha 0 on the device and nan in x") {
    float *x = F({NAN, 1}), *y = F({5, 6}), *alpha = F({0});
    cublasSetPointerMode(H(), CUBLAS_POINTER_MODE_DEVICE);
    show(cublasSaxpy(H(), 2, alpha, x, 1, y, 1));
    cublasSetPointerMode(H(), CUBLAS_POINTER_MODE_HOST);
    dump(y, 2);
}
PROBE("axpy with step 0 in x") { float *x = F({3, 9}), *y = F({5, 6}); show(cublasSaxpy(H(), 2, &two, x, 0, y, 1)); dump(y, 2); }
PROBE("Daxpy is one fused operation") {
    double a = 1 + 0x1p-30, y0 = -(1 + 0x1p-29), *x = dev<double>(1, &a), *y = dev<double>(1, &y0);
    show(cublasDaxpy(H(), 1, &a, x, 1, y, 1)); printf(" %a", get(y));
}
PROBE("dot whose products overflow f32") { float r = 7; show(cublasSdot(H(), 2, F({1e30f, 1e30f}), 1, F({1e30f, -1e30f}), 1, &r)); printf(" finite %d", (int)std::isfinite(r)); }
PROBE("dot of 1e8, 1, 1, 1, -1e8 with ones") { float r = 7; show(cublasSdot(H(), 5, F({1e8f, 1, 1, 1, -1e8f}), 1, F({1, 1, 1, 1, 1}), 1, &r)); number(r); }
PROBE("dot of a million tenths, error in ulps") {
    const int n = 1000003; static float v[n]; double exact = 0;
    for (int i = 0; i < n; i++) v[i] = (i % 1013 - 506) * 0.1f + 0.001f, exact += v[i];
    float r = 0, *x = dev<float>(n, v);
    for (float& e : v) e = 1;
    show(cublasSdot(H(), n, x, 1, dev<float>(n, v), 1, &r));
    printf(" %.0f", fabs(r - (float)exact) / (nextafterf(fabsf(r), INFINITY) - fabsf(r)));
}
PROBE("nrm2 of 3e30, 4e30") { float r = 7; show(cublasSnrm2(H(), 2, F({3e30f, 4e30f}), 1, &r)); printf(" %.5g", r); }
PROBE("nrm2 with step -1") { float r = 7; show(cublasSnrm2(H(), 2, F({3, 4}), -1, &r)); number(r); }
PROBE("nrm2 with step 0") { float r = 7; show(cublasSnrm2(H(), 4, F({3, 4}), 0, &r)); number(r); }
PROBE("amax with nan in the middle") { int r = 7; show(cublasIsamax(H(), 4, F({1, NAN, 3, 2}), 1, &r)); printf(" %d", r); }
PROBE("amax with nan first") { int r = 7; show(cublasIsamax(H(), 4, F({NAN, 1, 3, 2}), 1, &r)); printf(" %d", r); }
PROBE("amax of all nan") { int r = 7; show(cublasIsamax(H(), 3, F({NAN, NAN, NAN}), 1, &r)); printf(" %d", r); }
PROBE("amin with nan first") { int r = 7; show(cublasIsamin(H(), 4, F({NAN, 2, 1, 3}), 1, &r)); printf(" %d", r); }
PROBE("copy keeps bits") { float* y = dev<float>(4); show(cublasScopy(H(), 4, odd_bits(), 1, y, 1)); words(y, 4); }
PROBE("swap keeps bits") { float* y = dev<float>(4); show(cublasSswap(H(), 4, odd_bits(), 1, y, 1)); words(y, 4); }
PROBE("gemv with alpha 0 and nan in A") { float* y = F({5, 6}); show(cublasSgemv(H(), N, 2, 2, &zero, F({NAN, 1, 1, 1}), 2, F({1, 1}), 1, &two, y, 1)); dump(y, 2); }
PROBE("gemv with alpha 0 and null A") { float* y = F({5, 6}); show(cublasSgemv(H(), N, 2, 2, &zero, nullptr, 2, F({1, 1}), 1, &two, y, 1)); dump(y, 2); }
PROBE("gemv with n 0 and beta 2") { float* y = F({5, 6}); show(cublasSgemv(H(), N, 2, 0, &one, F({1, 1}), 2, F({1}), 1, &two, y, 1)); dump(y, 2); }
PROBE("gemv with step 0 in x") { float* y = F({5, 6}); show(cublasSgemv(H(), N, 2, 2, &one, F({1, 2, 3, 4}), 2, F({1, 9}), 0, &zero, y, 1)); dump(y, 2); }
PROBE("gemv with nan in A against 0 in x") { float* y = F({5, 6}); show(cublasSgemv(H(), N, 2, 2, &one, F({NAN, 2, 3, 4}), 2, F({0, 1}), 1, &zero, y, 1)); dump(y, 2); }
PROBE("ger with alpha 0 and nan in x") { float* a = F({1, 2, 3, 4}); show(cublasSger(H(), 2, 2, &zero, F({NAN, 1}), 1, F({1, 1}), 1, a, 2)); dump(a, 4); }
PROBE("syr with alpha 0 and nan in x") { float* a = F({1, 2, 3, 4}); show(cublasSsyr(H(), LOW, 2, &zero, F({NAN, 1}), 1, a, 2)); dump(a, 4); }
PROBE("symv with alpha 0 and nan in A") { float* y = F({5, 6}); show(cublasSsymv(H(), LOW, 2, &zero, F({NAN, 1, 1, 1}), 2, F({1, 1}), 1, &two, y, 1)); dump(y, 2); }
PROBE("gemm with alpha 0 on the device and nan in A") {
    float *c = F({1, 2, 3, 4}), *s = F({0, 2}), *a = F({NAN, 1, 1, 1}), *b = F({1, 1, 1, 1});
    cublasSetPointerMode(H(), CUBLAS_POINTER_MODE_DEVICE);
    show(cublasSgemm(H(), N, N, 2, 2, 2, s, a, 2, b, 2, s + 1, c, 2));
    cublasSetPointerMode(H(), CUBLAS_POINTER_MODE_HOST);
    dump(c, 4);
}
PROBE("gemm with k 0 and ldb 0") { float* c = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 2, 2, 0, &one, c, 2, c, 0, &two, c, 2)); dump(c, 4); }
PROBE("gemm with m 0 and lda 0") { float* c = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 0, 2, 2, &one, c, 0, c, 2, &two, c, 0)); }
PROBE("gemm of one column with ldb 1") { float* c = F({0, 0}); show(cublasSgemm(H(), N, N, 2, 1, 2, &one, F({1, 2, 3, 4}), 2, F({1, 1}), 1, &zero, c, 2)); dump(c, 2); }
PROBE("gemm with CUBLAS_OP_CONJG") { float* c = F({0}); show(cublasSgemm(H(), CUBLAS_OP_CONJG, N, 1, 1, 1, &one, F({2}), 1, F({3}), 1, &zero, c, 1)); dump(c, 1); }
PROBE("gemm with null C") { show(cublasSgemm(H(), N, N, 1, 1, 1, &one, F({2}), 1, F({3}), 1, &zero, nullptr, 1)); }
PROBE("trsm with alpha 0 and nan in B") { float* b = F({NAN, 1}); show(cublasStrsm(H(), CUBLAS_SIDE_LEFT, LOW, N, CUBLAS_DIAG_NON_UNIT, 2, 1, &zero, F({1, 1, 0, 1}), 2, b, 2)); dump(b, 2); }
PROBE("trmm with nan in the last row of B") { float* c = F({0, 0}); show(cublasStrmm(H(), CUBLAS_SIDE_LEFT, LOW, N, CUBLAS_DIAG_NON_UNIT, 2, 1, &one, F({1, 1, 0, 1}), 2, F({3, NAN}), 2, c, 2)); dump(c, 2); }
PROBE("syrk with CUBLAS_FILL_MODE_FULL") { float* c = F({0, 0, 0, 0}); show(cublasSsyrk(H(), CUBLAS_FILL_MODE_FULL, N, 2, 1, &one, F({1, 2}), 2, &zero, c, 2)); dump(c, 4); }
PROBE("geam transposes in place") { float* a = F({1, 2, 3, 4}); show(cublasSgeam(H(), T, N, 2, 2, &one, a, 2, &zero, F({0, 0, 0, 0}), 2, a, 2)); dump(a, 4); }
PROBE("geam in place with lda != ldc") { float* a = F({1, 2, 3, 4, 5, 6}); show(cublasSgeam(H(), N, N, 2, 2, &one, a, 3, &zero, F({0, 0, 0, 0}), 2, a, 2)); dump(a, 6); }
PROBE("geam with beta 0, null B and ldb 1") { float* c = F({0, 0, 0, 0}); show(cublasSgeam(H(), T, N, 2, 2, &one, F({1, 2, 3, 4}), 2, &zero, nullptr, 1, c, 2)); dump(c, 4); }
PROBE("dgmm in place with lda != ldc") { float* a = F({1, 2, 3, 4, 5, 6}); show(cublasSdgmm(H(), CUBLAS_SIDE_LEFT, 2, 2, a, 3, F({1, 1}), 1, a, 2)); }
PROBE("SetMatrix with lda below rows") { float v[8] = {1, 2, 3, 4}; show(cublasSetMatrix(2, 2, 4, v, 1, dev<float>(8), 2)); }
PROBE("getrfBatched with null info") { float* a = F({4, 2, 2, 3}); show(cublasSgetrfBatched(H(), 2, dev<float*>(1, &a), 2, dev<int>(2), nullptr, 1)); }
PROBE("getriBatched of a singular matrix") {
    float *a = F({1, 0, 2, 0}), *c = F({7, 7, 7, 7}); int *info = dev<int>(1), pivots[2] = {1, 2};
    show(cublasSgetriBatched(H(), 2, dev<float*>(1, &a), 2, dev<int>(2, pivots), dev<float*>(1, &c), 2, info, 1)); printf(" info %d", get(info)); dump(c, 4);
}
PROBE("dot in host mode with the result in device memory") { float* r = F({7}); show(cublasSdot(H(), 2, F({1, 2}), 1, F({3, 4}), 1, r)); dump(r, 1); }
PROBE("dot in host mode while capturing") {
    float r = 7, *x = F({1, 2}); cudaStream_t s; cudaGraph_t g; cudaStreamCreate(&s); cublasSetStream(H(), s);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); show(cublasSdot(H(), 2, x, 1, x, 1, &r)); show(cudaStreamEndCapture(s, &g)); cublasSetStream(H(), 0);
}
FRESH("first cublasCreate while capturing") {
    cudaStream_t s; cudaGraph_t g; cublasHandle_t h; cudaStreamCreate(&s);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); show(cublasCreate(&h)); show(cudaStreamEndCapture(s, &g));
}
FRESH("handle used after cudaDeviceReset") {
    H(); cudaDeviceReset(); float r = 7; show(cublasSdot(H(), 2, F({1, 2}), 1, F({3, 4}), 1, &r)); number(r);
}
