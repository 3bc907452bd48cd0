// flags: -lcublasLt
// Products that cuBLASLt's manual says have no kernel. Each line: heuristic status and count, matmul status, D[0].
#include "probe.h"

#include <cmath>
#include <cublasLt.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
static void show(cublasStatus_t s) { printf(" %s", cublasLtGetStatusName(s) + 14); }
static const cudaDataType F8 = CUDA_R_8F_E4M3, F16 = CUDA_R_16F, BF = CUDA_R_16BF, F32 = CUDA_R_32F, F64 = CUDA_R_64F, I8 = CUDA_R_8I, I32 = CUDA_R_32I;
template <class E> static char* all(E value) { E* v = new E[1 << 16]; for (int i = 0; i < 1 << 16; i++) v[i] = value; return (char*)dev<E>(1 << 16, v); }
static char* of(cudaDataType t, float v) {
    return t == F8 ? all(__nv_fp8_e4m3(v)) : t == F16 ? all(__half(v)) : t == BF ? all(__nv_bfloat16(v)) : t == F32 ? all(v)
         : t == F64 ? all((double)v) : t == I8 ? all((signed char)v) : all((int)v);
}
static double first(cudaDataType t, void* p) {
    return t == F8 ? (float)get((__nv_fp8_e4m3*)p) : t == F16 ? (float)get((__half*)p) : t == BF ? (float)get((__nv_bfloat16*)p) : t == F32 ? get((float*)p)
         : t == F64 ? get((double*)p) : t == I8 ? (double)get((signed char*)p) : (double)get((int*)p);
}
struct Product {
    cudaDataType out;
    cublasLtMatmulDesc_t desc;
    cublasLtMatrixLayout_t layout[4];
    char *a, *b, *c, *d;
    double alpha = 0, beta = 0;
    int workspace_shift = 0;
    bool blank_algorithm = false;
    Product(cudaDataType in, cudaDataType out, const char* ops = "TN", int m = 64, int n = 64, int k = 64) : out(out) {
        bool ta = ops[0] == 'T', tb = ops[1] == 'T';
        cublasLtMatmulDescCreate(&desc, in == I8 ? CUBLAS_COMPUTE_32I : in == F64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, out == I32 ? I32 : in == F64 ? F64 : F32);
        set(CUBLASLT_MATMUL_DESC_TRANSA, (int)ta).set(CUBLASLT_MATMUL_DESC_TRANSB, (int)tb);
        cublasLtMatrixLayoutCreate(&layout[0], in, ta ? k : m, ta ? m : k, ta ? k : m);
        cublasLtMatrixLayoutCreate(&layout[1], in, tb ? n : k, tb ? k : n, tb ? n : k);
        cublasLtMatrixLayoutCreate(&layout[2], out == F8 ? BF : out, m, n, m);
        cublasLtMatrixLayoutCreate(&layout[3], out, m, n, m);
        a = of(in, 1), b = of(in, 1), c = of(out == F8 ? BF : out, 0), d = of(out, 0);
        float f = 1; int i = 1;
        in == F64 ? (void)(alpha = 1) : (void)memcpy(&alpha, out == I32 ? (void*)&i : (void*)&f, 4);
    }
    template <class V> Product& set(cublasLtMatmulDescAttributes_t which, V v) { cublasLtMatmulDescSetAttribute(desc, which, &v, sizeof v); return *this; }
    template <class V> Product& lay(const char* matrices, cublasLtMatrixLayoutAttribute_t which, V v) {
        for (; *matrices; matrices++) cublasLtMatrixLayoutSetAttribute(layout[*matrices - 'A'], which, &v, sizeof v);
        return *this;
    }
    Product& epilogue(cublasLtEpilogue_t e, cudaDataType bias) { return set(CUBLASLT_MATMUL_DESC_EPILOGUE, e).set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, of(bias, 1)); }
    Product& aux(int64_t ld) { return set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, of(F32, 0)).set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, ld); }
    void run() {
        static cublasLtHandle_t lt; static char* workspace; size_t size = 4 << 20;
        if (!lt) cublasLtCreate(&lt), workspace = dev<char>(size + 256);
        cublasLtMatmulPreference_t wish; cublasLtMatmulHeuristicResult_t choice = {}; int found = 0;
        cublasLtMatmulPreferenceCreate(&wish);
        cublasLtMatmulPreferenceSetAttribute(wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &size, sizeof size);
        show(cublasLtMatmulAlgoGetHeuristic(lt, desc, layout[0], layout[1], layout[2], layout[3], wish, 1, &choice, &found));
        printf(" %d", found);
        if (blank_algorithm) memset(&choice, 0, sizeof choice);
        show(cublasLtMatmul(lt, desc, &alpha, a, layout[0], b, layout[1], &beta, c, layout[2], d, layout[3], found ? &choice.algo : nullptr, workspace + workspace_shift, size, 0));
        double v = first(out, d);
        std::isnan(v) ? printf(" nan") : printf(" %.9g", v);
    }
};
#define DESC(name) CUBLASLT_MATMUL_DESC_##name
#define LAYOUT(name) CUBLASLT_MATRIX_LAYOUT_##name
static const int ROW = CUBLASLT_ORDER_ROW;
PROBE("fp8 TN (control)") { Product(F8, BF).run(); }
PROBE("fp8 NN") { Product(F8, BF, "NN").run(); }
PROBE("fp8 NT") { Product(F8, BF, "NT").run(); }
PROBE("fp8 TT") { Product(F8, BF, "TT").run(); }
PROBE("fp8 NN, all in row order") { Product(F8, BF, "NN").lay("ABCD", LAYOUT(ORDER), ROW).run(); }
PROBE("fp8 TN with k 40") { Product(F8, BF, "TN", 64, 64, 40).run(); }
PROBE("fp8 TN with m 10") { Product(F8, BF, "TN", 10, 64, 64).run(); }
PROBE("fp8 TN with n 10") { Product(F8, BF, "TN", 64, 10, 64).run(); }
PROBE("fp8 with an f32 bias and bf16 D") { Product(F8, BF).epilogue(CUBLASLT_EPILOGUE_BIAS, F32).set(DESC(BIAS_DATA_TYPE), F32).run(); }
PROBE("fp8 with a D scale of 2 and bf16 D") { Product(F8, BF).set(DESC(D_SCALE_POINTER), of(F32, 2)).run(); }
PROBE("fp8 with amax and bf16 D") { Product(F8, BF).set(DESC(AMAX_D_POINTER), of(F32, 0)).run(); }
PROBE("fp8 D beyond 448") { Product(F8, F8).set(DESC(D_SCALE_POINTER), of(F32, 100)).run(); }
static void long_fp8(char fast) {
    Product p(F8, F32, "TN", 16, 16, 4096); p.a = of(F8, 1.125f), p.b = of(F8, 1.375f); p.set(DESC(FAST_ACCUM), fast).run();
}
PROBE("fp8, 4096 terms that add up to 6336") { long_fp8(0); }
PROBE("fp8, the same with fast accumulation") { long_fp8(1); }
PROBE("int8 TN (control)") { Product(I8, I32).run(); }
PROBE("int8 NN") { Product(I8, I32, "NN").run(); }
PROBE("int8 NT") { Product(I8, I32, "NT").run(); }
PROBE("int8 TN with k 30") { Product(I8, I32, "TN", 64, 64, 30).run(); }
PROBE("int8 to int8 NN") { Product(I8, I8, "NN").run(); }
PROBE("int8 to int32 with a bias") { Product(I8, I32).epilogue(CUBLASLT_EPILOGUE_BIAS, I32).run(); }
PROBE("int8 to int32 with gelu") { Product(I8, I32).set(DESC(EPILOGUE), CUBLASLT_EPILOGUE_GELU).run(); }
PROBE("f32 bias, all in row order") { Product(F32, F32, "NN").lay("ABCD", LAYOUT(ORDER), ROW).epilogue(CUBLASLT_EPILOGUE_BIAS, F32).run(); }
PROBE("f16 relu, all in row order") { Product(F16, F16, "NN").lay("ABCD", LAYOUT(ORDER), ROW).set(DESC(EPILOGUE), CUBLASLT_EPILOGUE_RELU).run(); }
PROBE("C in row order, D in column order") { Product(F32, F32).lay("C", LAYOUT(ORDER), ROW).run(); }
PROBE("TRANSC") { Product(F32, F32).set(DESC(TRANSC), 1).run(); }
PROBE("bf16 with an f32 bias") { Product(BF, BF).epilogue(CUBLASLT_EPILOGUE_BIAS, F32).set(DESC(BIAS_DATA_TYPE), F32).run(); }
PROBE("f32 with an f16 bias") { Product(F32, F32).epilogue(CUBLASLT_EPILOGUE_BIAS, F16).set(DESC(BIAS_DATA_TYPE), F16).run(); }
PROBE("f64 with gelu and a bias") { Product(F64, F64).epilogue(CUBLASLT_EPILOGUE_GELU_BIAS, F64).run(); }
PROBE("f16 with an A scale of 2") { Product(F16, F16).set(DESC(A_SCALE_POINTER), of(F32, 2)).run(); }
PROBE("f32 with a D scale of 2") { Product(F32, F32).set(DESC(D_SCALE_POINTER), of(F32, 2)).run(); }
PROBE("f16 with amax") { Product(F16, F16).set(DESC(AMAX_D_POINTER), of(F32, 0)).run(); }
PROBE("f16 gelu aux with ld 65") { Product(F16, F16).set(DESC(EPILOGUE), CUBLASLT_EPILOGUE_GELU_AUX).aux(65).run(); }
PROBE("f16 gelu aux kept as f32") { Product(F16, F16).set(DESC(EPILOGUE), CUBLASLT_EPILOGUE_GELU_AUX).aux(64).set(DESC(EPILOGUE_AUX_DATA_TYPE), F32).run(); }
PROBE("f16 BGRADB TN") { Product(F16, F16).epilogue(CUBLASLT_EPILOGUE_BGRADB, F16).run(); }
PROBE("f16 BGRADA TN") { Product(F16, F16).epilogue(CUBLASLT_EPILOGUE_BGRADA, F16).run(); }
PROBE("f16 BGRADB NT") { Product(F16, F16, "NT").epilogue(CUBLASLT_EPILOGUE_BGRADB, F16).run(); }
PROBE("f32 relu of nan") { Product p(F32, F32); p.a = of(F32, NAN); p.set(DESC(EPILOGUE), CUBLASLT_EPILOGUE_RELU).run(); }
PROBE("batch of 3 with one A") { Product(F32, F32).lay("BCD", LAYOUT(BATCH_COUNT), 3).lay("BCD", LAYOUT(STRIDED_BATCH_OFFSET), (int64_t)4096).run(); }
PROBE("fill mode lower") { Product(F32, F32).set(DESC(FILL_MODE), 0).run(); }
PROBE("C and D the same memory, different ld") { Product p(F32, F32); p.c = p.d; p.lay("C", LAYOUT(LD), (int64_t)128).run(); }
PROBE("workspace 4 bytes off") { Product p(F16, F16); p.workspace_shift = 4; p.run(); }
PROBE("algorithm left as zeros") { Product p(F16, F16); p.blank_algorithm = true; p.run(); }
PROBE("f16 A 2 bytes off, default alignment wishes") { Product p(F16, F16); p.a += 2; p.run(); }
PROBE("f16 D 2 bytes off, default alignment wishes") { Product p(F16, F16); p.d += 2; p.run(); }
PROBE("f16 bias 2 bytes off") { Product(F16, F16).epilogue(CUBLASLT_EPILOGUE_BIAS, F16).set(DESC(BIAS_POINTER), of(F16, 1) + 2).run(); }
