// flags: -lcublas -lcublasLt
// Tables of what cuBLAS and cuBLASLt accept. In a row of letters, `.` is success, `N` not supported, `I` an invalid
// value, `0` a heuristic that succeeds with no algorithm, and `?` anything else.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>

#include <cmath>
#include <initializer_list>
#include <vector>

#include "probe.h"

static const cudaDataType E4 = CUDA_R_8F_E4M3, E5 = CUDA_R_8F_E5M2, F16 = CUDA_R_16F, BF = CUDA_R_16BF, F32 = CUDA_R_32F, F64 = CUDA_R_64F, I8 = CUDA_R_8I, I32 = CUDA_R_32I;
static const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
static const float zero = 0, one = 1, two = 2;
static void letter(cublasStatus_t s) { putchar(s == 0 ? '.' : s == 15 ? 'N' : s == 7 ? 'I' : '?'); }
static void show(cublasStatus_t s) { putchar(' '); letter(s); }
static char* buffer(int index) { static char* all = dev<char>(8 << 20); return all + (index << 20); }
static cublasHandle_t H() { static cublasHandle_t h; if (!h) cublasCreate(&h); return h; }
#define DESC(name) CUBLASLT_MATMUL_DESC_##name
#define LAYOUT(name) CUBLASLT_MATRIX_LAYOUT_##name

struct Types { const char* name; cudaDataType a, b, c, d; int compute; cudaDataType scale; };
static const Types KINDS[] = {
    {"f32", F32, F32, F32, F32, 68, F32}, {"tf32", F32, F32, F32, F32, 77, F32}, {"f16", F16, F16, F16, F16, 68, F32}, {"h16", F16, F16, F16, F16, 64, F16},
    {"f16>f32", F16, F16, F32, F32, 68, F32}, {"bf16", BF, BF, BF, BF, 68, F32}, {"bf16>f32", BF, BF, F32, F32, 68, F32}, {"f64", F64, F64, F64, F64, 70, F64},
    {"i8>i32", I8, I8, I32, I32, 72, I32}, {"i8>i8", I8, I8, I8, I8, 72, F32}, {"i8>f32", I8, I8, F32, F32, 68, F32},
    {"fp8>bf16", E4, E4, BF, BF, 68, F32}, {"fp8>f16", E4, E5, F16, F16, 68, F32}, {"fp8>f32", E4, E4, F32, F32, 68, F32}, {"fp8>fp8", E4, E4, BF, E4, 68, F32},
};

struct Product {
    cublasLtMatmulDesc_t desc;
    cublasLtMatrixLayout_t layout[4];
    char* at[4] = {buffer(0), buffer(1), buffer(2), buffer(3)};
    Product(Types t, int ops = 1, int m = 64, int n = 64, int k = 64, int ld = 128) {
        int ta = ops & 1, tb = ops >> 1;
        cublasLtMatmulDescCreate(&desc, (cublasComputeType_t)t.compute, t.scale);
        set(DESC(TRANSA), ta).set(DESC(TRANSB), tb);
        cublasLtMatrixLayoutCreate(&layout[0], t.a, ta ? k : m, ta ? m : k, ld);
        cublasLtMatrixLayoutCreate(&layout[1], t.b, tb ? n : k, tb ? k : n, ld);
        cublasLtMatrixLayoutCreate(&layout[2], t.c, m, n, ld);
        cublasLtMatrixLayoutCreate(&layout[3], t.d, m, n, ld);
    }
    template <class V> Product& set(cublasLtMatmulDescAttributes_t which, V v) { cublasLtMatmulDescSetAttribute(desc, which, &v, sizeof v); return *this; }
    template <class V> Product& lay(const char* matrices, cublasLtMatrixLayoutAttribute_t which, V v) {
        for (; *matrices; matrices++) cublasLtMatrixLayoutSetAttribute(layout[*matrices - 'A'], which, &v, sizeof v);
        return *this;
    }
    Product& epilogue(int e) { return set(DESC(EPILOGUE), e).set(DESC(BIAS_POINTER), buffer(4)).set(DESC(EPILOGUE_AUX_POINTER), buffer(5)).set(DESC(EPILOGUE_AUX_LD), (int64_t)128); }
    static cublasLtHandle_t handle() { static cublasLtHandle_t lt; if (!lt) cublasLtCreate(&lt); return lt; }
    cublasStatus_t choose(cublasLtMatmulHeuristicResult_t* choice, int* found, unsigned alignment = 256) {
        cublasLtMatmulPreference_t wish; size_t size = 1 << 20;
        cublasLtMatmulPreferenceCreate(&wish);
        cublasLtMatmulPreferenceSetAttribute(wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &size, sizeof size);
        for (int which = 5; which <= 8; which++) cublasLtMatmulPreferenceSetAttribute(wish, (cublasLtMatmulPreferenceAttributes_t)which, &alignment, 4);
        return cublasLtMatmulAlgoGetHeuristic(handle(), desc, layout[0], layout[1], layout[2], layout[3], wish, 1, choice, found);
    }
    void ask(unsigned alignment = 256) { cublasLtMatmulHeuristicResult_t choice; int found = 0; auto s = choose(&choice, &found, alignment); s || found ? letter(s) : (void)putchar('0'); }
    void run(bool chosen, unsigned alignment = 256) {
        cublasLtMatmulHeuristicResult_t choice; int found = 0; uint64_t factors[2] = {0x3f803c00, 0};
        if (chosen) choose(&choice, &found, alignment);
        letter(cublasLtMatmul(handle(), desc, factors, at[0], layout[0], at[1], layout[1], factors + 1, at[2], layout[2], at[3], layout[3], found ? &choice.algo : nullptr, buffer(6), 1 << 20, 0));
    }
};
#define EACH_KIND(label, ...) PROBE(label) { for (Types t : KINDS) { printf(" %s ", t.name); __VA_ARGS__; } }
static const int EPILOGUES[] = {1, 2, 4, 6, 32, 36, 130, 134, 160, 164, 136, 152, 192, 208, 256, 512};
static void epilogues(Types t, int ops, const char* in_rows = "") { for (int e : EPILOGUES) Product(t, ops).lay(in_rows, LAYOUT(ORDER), 1).epilogue(e).ask(); }
static const cudaDataType TYPES[] = {F32, F16, BF, F64, I8, I32, E4, E5};

EACH_KIND("Lt NN TN NT TT", for (int ops = 0; ops < 4; ops++) Product(t, ops).ask())
EACH_KIND("Lt NN TN NT TT, A in row order", for (int ops = 0; ops < 4; ops++) Product(t, ops).lay("A", LAYOUT(ORDER), 1).ask())
EACH_KIND("Lt NN TN NT TT, C and D in row order", for (int ops = 0; ops < 4; ops++) Product(t, ops).lay("CD", LAYOUT(ORDER), 1).ask())
EACH_KIND("Lt NN TN NT TT, all in row order", for (int ops = 0; ops < 4; ops++) Product(t, ops).lay("ABCD", LAYOUT(ORDER), 1).ask())
EACH_KIND("Lt epilogues NN", epilogues(t, 0))
EACH_KIND("Lt epilogues TN", epilogues(t, 1))
EACH_KIND("Lt epilogues NT", epilogues(t, 2))
EACH_KIND("Lt epilogues TT", epilogues(t, 3))
EACH_KIND("Lt epilogues TN, C and D in row order", epilogues(t, 1, "CD"))
EACH_KIND("Lt m 63 62 60 56 48 1", for (int m : {63, 62, 60, 56, 48, 1}) Product(t, 1, m).ask())
EACH_KIND("Lt n 63 62 60 56 48 1", for (int n : {63, 62, 60, 56, 48, 1}) Product(t, 1, 64, n).ask())
EACH_KIND("Lt k 63 62 60 56 48 1", for (int k : {63, 62, 60, 56, 48, 1}) Product(t, 1, 64, 64, k).ask())
EACH_KIND("Lt m n k 0", Product(t, 1, 0).ask(); Product(t, 1, 64, 0).ask(); Product(t, 1, 64, 64, 0).ask())
EACH_KIND("Lt lda 65 66 68 72 80", for (int64_t ld : {65, 66, 68, 72, 80}) Product(t).lay("A", LAYOUT(LD), ld).ask())
EACH_KIND("Lt ldb 65 66 68 72 80", for (int64_t ld : {65, 66, 68, 72, 80}) Product(t).lay("B", LAYOUT(LD), ld).ask())
EACH_KIND("Lt ldc and ldd 65 66 68 72 80", for (int64_t ld : {65, 66, 68, 72, 80}) Product(t).lay("CD", LAYOUT(LD), ld).ask())
EACH_KIND("Lt ldc 80 with ldd 128", Product(t).lay("C", LAYOUT(LD), (int64_t)80).ask())
EACH_KIND("Lt batch stride 8193 8194 8196 8200 8208", for (int64_t s : {8193, 8194, 8196, 8200, 8208}) Product(t).lay("ABCD", LAYOUT(BATCH_COUNT), 2).lay("ABCD", LAYOUT(STRIDED_BATCH_OFFSET), s).ask())
EACH_KIND("Lt wished alignment 1 2 4 8 16", for (unsigned alignment : {1, 2, 4, 8, 16}) Product(t).ask(alignment))
EACH_KIND("Lt bias types", for (auto type : TYPES) Product(t).epilogue(4).set(DESC(BIAS_DATA_TYPE), type).ask())
EACH_KIND("Lt bias type with no bias", for (auto type : TYPES) Product(t).set(DESC(BIAS_DATA_TYPE), type).ask())
EACH_KIND("Lt gelu aux types", for (auto type : TYPES) Product(t).epilogue(160).set(DESC(EPILOGUE_AUX_DATA_TYPE), type).ask())
EACH_KIND("Lt gelu aux ld 0 32 65 72, relu aux ld 64 72", for (int64_t ld : {0, 32, 65, 72}) Product(t).epilogue(160).set(DESC(EPILOGUE_AUX_LD), ld).ask(); for (int64_t ld : {64, 72}) Product(t).epilogue(130).set(DESC(EPILOGUE_AUX_LD), ld).ask())
EACH_KIND("Lt scales of A B C D, amax", for (int which = 17; which <= 21; which++) Product(t).set((cublasLtMatmulDescAttributes_t)which, buffer(4)).ask())
EACH_KIND("Lt fast accumulation", Product(t).set(DESC(FAST_ACCUM), (char)1).ask())
EACH_KIND("Lt pointer modes", for (int mode = 0; mode <= 4; mode++) Product(t).set(DESC(POINTER_MODE), mode).ask())
EACH_KIND("Lt scale types", for (auto type : TYPES) { Types u = t; u.scale = type; Product(u).ask(); })
EACH_KIND("Lt compute types", for (int compute : {64, 65, 68, 69, 74, 75, 77, 70, 71, 72, 73}) { Types u = t; u.compute = compute; Product(u).ask(); })
EACH_KIND("Lt types of C", for (auto type : TYPES) { Types u = t; u.c = type; Product(u).ask(); })
EACH_KIND("Lt types of D", for (auto type : TYPES) { Types u = t; u.d = type; Product(u).ask(); })
EACH_KIND("Lt types of B", for (auto type : TYPES) { Types u = t; u.b = type; Product(u).ask(); })
EACH_KIND("Lt bias that is null: heuristic, product", Product(t).set(DESC(EPILOGUE), 4).ask(); Product(t).set(DESC(EPILOGUE), 4).run(false))
static void shifted(Types t, int matrix, bool chosen, unsigned alignment = 256) { for (int shift : {8, 16}) { Product p(t); p.at[matrix] += shift; p.run(chosen, alignment); } }
EACH_KIND("Lt A 8 and 16 bytes off, no algorithm", shifted(t, 0, false))
EACH_KIND("Lt A 8 and 16 bytes off, chosen for 256", shifted(t, 0, true))
EACH_KIND("Lt A 8 and 16 bytes off, chosen for 8", shifted(t, 0, true, 8))
EACH_KIND("Lt D 8 and 16 bytes off, chosen for 256", shifted(t, 3, true))
EACH_KIND("Lt null A, B, D", for (int matrix : {0, 1, 3}) { Product p(t); p.at[matrix] = nullptr; p.run(false); })

static cublasStatus_t gemm_ex(Types t, int ops, int k, int lda, int ldc, int algorithm = -1, int shift = 0) {
    uint64_t factors[2] = {0x3f803c00, 0};
    return cublasGemmEx(H(), ops & 1 ? T : N, ops & 2 ? T : N, 64, 64, k, factors, buffer(0), t.a, lda, buffer(1), t.b, 128, factors + 1, buffer(2) + shift, t.d, ldc, (cublasComputeType_t)t.compute, (cublasGemmAlgo_t)algorithm);
}
EACH_KIND("GemmEx NN TN NT TT", for (int ops = 0; ops < 4; ops++) letter(gemm_ex(t, ops, 64, 128, 128)))
EACH_KIND("GemmEx lda 65 66 68, ldc 65", for (int ld : {65, 66, 68}) letter(gemm_ex(t, 1, 64, ld, 128)); letter(gemm_ex(t, 1, 64, 128, 65)))
EACH_KIND("GemmEx compute types", for (int compute : {64, 65, 68, 69, 74, 75, 77, 78, 70, 71, 72, 73, 0, 1, 2, 10, 99}) { Types u = t; u.compute = compute; letter(gemm_ex(u, 1, 64, 128, 128)); })
PROBE("GemmEx algorithms") { for (int algorithm : {-2, -1, 0, 23, 24, 98, 99, 100, 115, 116, 998, 999, 1000}) show(gemm_ex(KINDS[2], 1, 64, 128, 128, algorithm)); }

// Whether a product of this shape keeps the 2^-12 in a = 1 + 2^-12, which TF32 does not hold.
template <class Call> static void keeps_bits(int m, int n, int k, Call call) {
    std::vector<float> a(m * k, 1 + 0x1p-12f), b(n * k, 1);
    float* c = dev<float>(m * n);
    call(m, n, k, dev(a.size(), a.data()), dev(b.size(), b.data()), c);
    printf(" %dx%dx%d %s", m, n, k, get(c) == k ? "no" : "yes");
}
template <class Call> static void shapes(Call call) {
    for (int side : {1, 2, 4, 8, 16, 17, 32, 64, 65, 128}) keeps_bits(side, side, side, call);
    keeps_bits(256, 1, 256, call); keeps_bits(1, 256, 256, call); keeps_bits(256, 2, 256, call); keeps_bits(256, 256, 1, call); keeps_bits(256, 256, 4, call);
}
static void in_mode(cublasMath_t mode) { cublasSetMathMode(H(), mode); }
static void sgemm(int m, int n, int k, float* a, float* b, float* c) { cublasSgemm(H(), T, N, m, n, k, &one, a, k, b, k, &zero, c, m); }
static auto explicitly(cublasComputeType_t how) { return [=](int m, int n, int k, float* a, float* b, float* c) { cublasGemmEx(H(), T, N, m, n, k, &one, a, F32, k, b, F32, k, &zero, c, F32, m, how, CUBLAS_GEMM_DEFAULT); }; }
PROBE("TF32 by shape") { in_mode(CUBLAS_TF32_TENSOR_OP_MATH); shapes(sgemm); }
PROBE("TF32 math with COMPUTE_32F, then PEDANTIC") { keeps_bits(256, 256, 256, explicitly(CUBLAS_COMPUTE_32F)); keeps_bits(256, 256, 256, explicitly(CUBLAS_COMPUTE_32F_PEDANTIC)); }
PROBE("TF32 math in gemv") { keeps_bits(256, 1, 256, [](int m, int, int k, float* a, float* b, float* c) { cublasSgemv(H(), T, k, m, &one, a, k, b, 1, &zero, c, 1); }); }
PROBE("TF32 math in a strided batch") { keeps_bits(256, 256, 256, [](int m, int n, int k, float* a, float* b, float* c) { cublasSgemmStridedBatched(H(), T, N, m, n, k, &one, a, k, 0, b, k, 0, &zero, c, m, 0, 1); }); }
PROBE("TF32 math in syrk") { keeps_bits(256, 256, 256, [](int m, int, int k, float* a, float*, float* c) { cublasSsyrk(H(), CUBLAS_FILL_MODE_LOWER, T, m, k, &one, a, k, &zero, c, m); }); }
PROBE("FAST_16F and FAST_16BF") { in_mode(CUBLAS_DEFAULT_MATH); keeps_bits(256, 256, 256, explicitly(CUBLAS_COMPUTE_32F_FAST_16F)); keeps_bits(256, 256, 256, explicitly(CUBLAS_COMPUTE_32F_FAST_16BF)); }
PROBE("FAST_TF32 rounds 1 + 3 * 2^-12 and 1 + 2^-11 to") {
    for (float x : {1 + 0x3p-12f, 1 + 0x1p-11f}) {
        std::vector<float> a(65536, x), b(65536, 1); float* c = dev<float>(65536);
        explicitly(CUBLAS_COMPUTE_32F_FAST_TF32)(256, 256, 256, dev(a.size(), a.data()), dev(b.size(), b.data()), c); printf(" %a", get(c) / 256);
    }
}
FRESH("NVIDIA_TF32_OVERRIDE=0") { setenv("NVIDIA_TF32_OVERRIDE", "0", 1); keeps_bits(256, 256, 256, explicitly(CUBLAS_COMPUTE_32F_FAST_TF32)); in_mode(CUBLAS_TF32_TENSOR_OP_MATH); keeps_bits(256, 256, 256, sgemm); }

static float* F(std::initializer_list<float> v) { return dev<float>(v.size(), v.begin()); }
static void dump(const float* p, int n) { for (int i = 0; i < n; i++) { float v = get(p + i); std::isnan(v) ? printf(" nan") : printf(" %.9g", v); } }
static const auto LOW = CUBLAS_FILL_MODE_LOWER;
static const auto LEFT = CUBLAS_SIDE_LEFT;
static const auto PLAIN = CUBLAS_DIAG_NON_UNIT;
PROBE("geam: B in place transposed, with ldb 3, and A in place transposed with alpha 0") {
    float *x = F({1, 2, 3, 4, 5, 6}), *y = F({1, 1, 1, 1});
    show(cublasSgeam(H(), N, T, 2, 2, &one, y, 2, &one, x, 2, x, 2)); show(cublasSgeam(H(), N, N, 2, 2, &one, y, 2, &one, x, 3, x, 2));
    show(cublasSgeam(H(), T, N, 2, 2, &zero, x, 2, &one, y, 2, x, 2)); dump(x, 4);
}
PROBE("geam with alpha 0 and nan in A") { float* c = F({0}); show(cublasSgeam(H(), N, N, 1, 1, &zero, F({NAN}), 1, &two, F({3}), 1, c, 1)); dump(c, 1); }
PROBE("trmm in place, with ldb = ldc and not") { float *a = F({1, 1, 0, 1}), *b = F({1, 2, 3, 4, 5, 6}); show(cublasStrmm(H(), LEFT, LOW, N, PLAIN, 2, 2, &one, a, 2, b, 2, b, 2)); dump(b, 4); show(cublasStrmm(H(), LEFT, LOW, N, PLAIN, 2, 2, &one, a, 2, b, 3, b, 2)); }
PROBE("asum whose sum overflows f32") { float r = 7; show(cublasSasum(H(), 2, F({3e38f, 3e38f}), 1, &r)); printf(" %g", r); }
PROBE("dot whose products underflow f32") { float r = 7; show(cublasSdot(H(), 2, F({1e-30f, 1e-30f}), 1, F({1e-30f, 1e-30f}), 1, &r)); printf(" %g", r); }
PROBE("gemv whose products overflow f32") { float* y = F({0}); show(cublasSgemv(H(), N, 1, 2, &one, F({1e30f, 1e30f}), 1, F({1e30f, -1e30f}), 1, &zero, y, 1)); printf(" finite %d", (int)std::isfinite(get(y))); }
PROBE("steps of 0 in gemv's y, ger, symv and trsv") {
    float* a = F({1, 2, 3, 4}), *x = F({1, 1}), *y = F({1, 1});
    show(cublasSgemv(H(), N, 2, 2, &one, a, 2, x, 1, &zero, y, 0)); show(cublasSger(H(), 2, 2, &one, x, 0, y, 1, a, 2));
    show(cublasSsymv(H(), LOW, 2, &one, a, 2, x, 0, &zero, y, 1)); show(cublasStrsv(H(), LOW, N, PLAIN, 2, a, 2, x, 0));
}
PROBE("gemv with m -1, and with lda 1") { float* a = F({1, 2, 3, 4}); show(cublasSgemv(H(), N, -1, 2, &one, a, 2, a, 1, &zero, a, 1)); show(cublasSgemv(H(), N, 2, 2, &one, a, 1, a, 1, &zero, F({0, 0}), 1)); }
PROBE("gemm with null C and m 0") { float* a = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 0, 1, 1, &one, a, 1, a, 1, &zero, nullptr, 1)); }
PROBE("gemm with null A") { float* a = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 1, 1, 1, &one, nullptr, 1, a, 1, &zero, a + 1, 1)); }
PROBE("gemm with null A and alpha 0") { float* a = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 1, 1, 1, &zero, nullptr, 1, a, 1, &zero, a + 1, 1)); }
PROBE("gemm with null C, alpha 0 and beta 1") { float* a = F({1, 2, 3, 4}); show(cublasSgemm(H(), N, N, 1, 1, 1, &zero, a, 1, a, 1, &one, nullptr, 1)); }
PROBE("syrk with alpha 0 and nan in A") { float* c = F({3}); show(cublasSsyrk(H(), LOW, N, 1, 1, &zero, F({NAN}), 1, &two, c, 1)); dump(c, 1); }
PROBE("syr2 with alpha 0 and nan in x") { float* a = F({3}); show(cublasSsyr2(H(), LOW, 1, &zero, F({NAN}), 1, F({1}), 1, a, 1)); dump(a, 1); }
PROBE("SetVector with step 0 and -1") { float v[4] = {}; show(cublasSetVector(2, 4, v, 0, dev<float>(4), 1)); show(cublasSetVector(2, 4, v, 1, dev<float>(4), -1)); }
PROBE("SetWorkspace 4, 16 and 256 bytes off") { for (int shift : {4, 16, 256}) show(cublasSetWorkspace(H(), buffer(6) + shift, 4096)); }
FRESH("scalar on the device in host mode") { float* x = F({1}); show(cublasSscal(H(), 1, x, x, 1)); }
