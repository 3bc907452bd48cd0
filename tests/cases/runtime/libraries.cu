// flags: -lcublas -lcublasLt -lcurand
// cuBLAS beyond the general product, in every mode, against plain loops; epilogues for training; capture; cuRAND.
#include <cublasLt.h>
#include <cublasXt.h>
#include <cublas_v2.h>
#include <curand.h>

#include <cmath>
#include <functional>
#include <vector>

#include "expect.h"

static cublasHandle_t h;
static const double one = 1, two = 2, zero = 0;
static std::vector<void*> allocations;

template <typename T>
static T* upload(const std::vector<T>& host) {
    T* device;
    MUST(cudaMalloc(&device, host.size() * sizeof(T)));
    MUST(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    allocations.push_back(device);
    return device;
}

template <typename T>
static std::vector<T> download(const T* device, size_t count) {
    std::vector<T> host(count);
    MUST(cudaMemcpy(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
}

// A matrix as a formula.
struct Matrix {
    int rows, columns;
    std::function<double(int, int)> at;

    Matrix t(bool really = true) const {
        return really ? Matrix{columns, rows, [at = at](int i, int j) { return at(j, i); }} : *this;
    }
    Matrix operator*(Matrix b) const {
        return {rows, b.columns, [a = *this, b](int i, int j) {
                    double sum = 0;
                    for (int l = 0; l < a.columns; l++) sum += a.at(i, l) * b.at(l, j);
                    return sum;
                }};
    }
    Matrix operator+(Matrix b) const { return {rows, columns, [at = at, b](int i, int j) { return at(i, j) + b.at(i, j); }}; }
    // `other` outside the triangle, and further than `reach` from the diagonal.
    Matrix within(bool upper, Matrix other, int reach = 99) const {
        return {rows, columns, [=, at = at](int i, int j) {
                    const int away = upper ? j - i : i - j;
                    return away >= 0 && away <= reach ? at(i, j) : other.at(i, j);
                }};
    }
    std::vector<double> stored() const {
        std::vector<double> values;
        for (int j = 0; j < columns; j++)
            for (int i = 0; i < rows; i++) values.push_back(at(i, j));
        return values;
    }
    double* copy() const { return upload(stored()); }
    bool is_in(const double* device) const {
        const auto found = download(device, rows * columns), wanted = stored();
        for (size_t i = 0; i < found.size(); i++)
            if (!(fabs(found[i] - wanted[i]) < 1e-8)) return false;
        return true;
    }
};

static Matrix any(int rows, int columns, int seed = 0) {
    return {rows, columns, [=](int i, int j) { return (i * 7 + j * j * 3 + seed) % 5 - 2.0 + (i == j) * 9; }};
}
static Matrix diagonal(int order, double value) { return {order, order, [=](int i, int j) { return (i == j) * value; }}; }

static void triangles(bool upper, bool transposed, bool right) {
    const auto uplo = cublasFillMode_t(upper);
    const auto op = cublasOperation_t(transposed);
    const auto side = cublasSideMode_t(right);
    const int m = 19, n = 5, k = right ? n : m;
    const Matrix a = any(k, k), b = any(m, n, 1), x = any(k, 1, 2), y = any(k, 1, 3), none = diagonal(k, 0);
    const Matrix triangle = a.within(upper, none).t(transposed), symmetric = a.within(upper, a.t());
    auto apply = [&](Matrix square) { return right ? b * square : square * b; };
    double *A = a.copy(), *B = b.copy(), *X = x.copy(), *Y = y.copy(), *C = b.copy();
    OK(cublasDsymm(h, side, uplo, m, n, &one, A, k, B, m, &one, C, m));
    EXPECT((apply(symmetric) + b).is_in(C));
    OK(cublasDtrmm(h, side, uplo, op, CUBLAS_DIAG_NON_UNIT, m, n, &one, A, k, B, m, C, m));
    EXPECT(apply(triangle).is_in(C));
    OK(cublasDtrsmBatched(h, side, uplo, op, CUBLAS_DIAG_NON_UNIT, m, n, &two, upload<double*>({A}), k, upload<double*>({C}), m, 1));
    EXPECT((b + b).is_in(C));
    OK(cublasDdgmm(h, side, m, n, B, m, X, 1, C, m));
    EXPECT(apply({k, k, [&](int i, int j) { return (i == j) * x.at(i, 0); }}).is_in(C));
    OK(cublasDgeam_64(h, op, op, m, n, &one, b.t(transposed).copy(), transposed ? n : m, &zero, nullptr, m, C, m));
    EXPECT(b.is_in(C));

    const Matrix p = any(k, 3, 1), q = any(k, 3, 2);
    const int ld = transposed ? 3 : k;
    OK(cublasDsyr2k(h, uplo, op, k, 3, &one, p.t(transposed).copy(), ld, q.t(transposed).copy(), ld, &one, C = a.copy(), k));
    EXPECT((p * q.t() + q * p.t() + a).within(upper, a).is_in(C));

    double* packed = a.copy();
    OK(cublasDtrttp(h, uplo, k, A, k, packed));
    OK(cublasDspmv(h, uplo, k, &one, packed, X, 1, &one, C = y.copy(), 1));
    EXPECT((symmetric * x + y).is_in(C));
    OK(cublasDtpsv(h, uplo, op, CUBLAS_DIAG_NON_UNIT, k, packed, C = (triangle * x).copy(), 1));
    EXPECT(x.is_in(C));
    OK(cublasDspr2(h, uplo, k, &one, X, 1, Y, 1, packed));
    OK(cublasDspr(h, uplo, k, &one, X, 1, packed));
    OK(cublasDtpttr(h, uplo, k, packed, C = none.copy(), k));
    EXPECT((x * y.t() + y * x.t() + x * x.t() + a).within(upper, none).is_in(C));

    const Matrix banded = a.within(upper, none, 2).t(transposed);
    double* band = Matrix{3, k, [&](int i, int j) { return a.at(i + j - 2 * upper, j); }}.copy();
    OK(cublasDtbmv(h, uplo, op, CUBLAS_DIAG_NON_UNIT, k, 2, band, 3, C = x.copy(), 1));
    EXPECT((banded * x).is_in(C));
    OK(cublasDgbmv(h, op, k, k, 2 * !upper, 2 * upper, &one, band, 3, Y, 1, &zero, C, 1));
    EXPECT((banded * y).is_in(C));
    GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasDtbmv(h, uplo, op, CUBLAS_DIAG_UNIT, k, 3, band, 3, C, 1));
    GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasDsymm(h, side, CUBLAS_FILL_MODE_FULL, m, n, &one, A, k, B, m, &one, C, m));
}

static void factorisations() {
    const int n = 6;
    const Matrix a = {n, n, [](int i, int j) { return any(n, n).at((i + 1) % n, j); }}, x = any(n, 2, 1);
    double *inverse, *b = (a.t() * x).copy();
    MUST(cudaMalloc(&inverse, n * n * sizeof(double)));
    double** factors = upload<double*>({a.copy(), diagonal(n, 0).copy()});
    int *pivots = upload(std::vector<int>(2 * n)), *info = upload<int>({-1, -1}), wrong = -1;
    OK(cublasDgetrfBatched(h, n, factors, n, pivots, info, 2));
    EXPECT(download(info, 2) == std::vector<int>{0, 1} && fetch(pivots) == n);
    OK(cublasDgetrsBatched(h, CUBLAS_OP_T, n, 2, factors, n, pivots, upload<double*>({b}), n, &wrong, 1));
    EXPECT(wrong == 0 && x.is_in(b));
    OK(cublasDgetriBatched(h, n, factors, n, pivots, upload<double*>({inverse}), n, info, 1));
    OK(cublasDgemm(h, CUBLAS_OP_N, CUBLAS_OP_N, n, 2, n, &one, inverse, n, (a * x).copy(), n, &zero, b, n));
    EXPECT(x.is_in(b));
    MUST(cudaFree(inverse));
}

static void training() {
    const int m = 8;
    cublasLtMatmulDesc_t desc;
    cublasLtMatrixLayout_t layout;
    OK(cublasLtMatmulDescCreate(&desc, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, m, m, m));
    auto filled = [](float value) { return upload(std::vector<float>(m * m, value)); };
    float *a = filled(0.25f), *d = filled(0), *kept = filled(0), *bias = filled(0.5f);
    auto set = [&](auto which, auto value) { OK(cublasLtMatmulDescSetAttribute(desc, which, &value, sizeof value)); };
    auto run = [&](cublasLtEpilogue_t epilogue) {
        const float alpha = 1, beta = 0;
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
        return cublasLtMatmul((cublasLtHandle_t)h, desc, &alpha, a, layout, a, layout, &beta, nullptr, layout, d, layout, 0, 0, 0, 0);
    };
    GIVES(CUBLAS_STATUS_INVALID_VALUE, run(CUBLASLT_EPILOGUE_BIAS));
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, kept);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t(m));
    OK(run(CUBLASLT_EPILOGUE_GELU_AUX_BIAS));
    EXPECT(fetch(kept + 9) == 1 && fabs(fetch(d + 9) - 0.841192) < 1e-5);
    OK(run(CUBLASLT_EPILOGUE_DGELU_BGRAD));
    EXPECT(fabs(fetch(d + 9) - 0.5 * 1.082964) < 1e-5 && fabs(fetch(bias + 7) - 4 * 1.082964) < 1e-4);
    GIVES(CUBLAS_STATUS_NOT_SUPPORTED, run(CUBLASLT_EPILOGUE_BGRADB));
    set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    OK(run(CUBLASLT_EPILOGUE_BGRADB));
    EXPECT(fetch(bias) == 2);
    GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasLtMatmulDescDestroy((cublasLtMatmulDesc_t)layout));
}

static void capture() {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    const Matrix x = any(40, 1);
    double *X = x.copy(), factor = 2;
    MUST(cudaStreamCreate(&stream));
    OK(cublasSetStream(h, stream));
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cublasDscal(h, 40, &factor, X, 1));
    MUST(cudaStreamEndCapture(stream, &graph));
    factor = 100;
    MUST(cudaGraphInstantiate(&exec, graph));
    EXPECT(x.is_in(X));
    for (int turn = 0; turn < 2; turn++) MUST(cudaGraphLaunch(exec, stream));
    EXPECT((x + x + x + x).is_in(X));
}

static void host_matrices() {
    cublasXtHandle_t xt;
    const Matrix a = any(4, 4);
    std::vector<double> c(16);
    OK(cublasXtCreate(&xt));
    OK(cublasXtDgemm(xt, CUBLAS_OP_N, CUBLAS_OP_T, 4, 4, 4, &one, a.stored().data(), 4, a.copy(), 4, &zero, c.data(), 4));
    EXPECT(c == (a * a.t()).stored());
    OK(cublasXtDestroy(xt));
    GIVES(CUBLAS_STATUS_NOT_INITIALIZED, cublasXtDestroy(xt));
}

// The numbers are those of cuRAND 10.4.
static void random_numbers() {
    curandGenerator_t generator;
    float* values = upload(std::vector<float>(4));
    OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    OK(curandSetPseudoRandomGeneratorSeed(generator, 1234));
    OK(curandGenerateUniform(generator, values, 4));
    OK(curandSetGeneratorOffset(generator, 0));
    OK(curandGenerateNormal(generator, values + 2, 2, 0, 1));
    EXPECT(fetch(values + 1) == 0.8201808929443359f && fabs(fetch(values + 3) + 1.80157816) < 1e-6);
    GIVES(CURAND_STATUS_LENGTH_NOT_MULTIPLE, curandGenerateNormal(generator, values, 3, 0, 1));
    GIVES(CURAND_STATUS_TYPE_ERROR, curandSetQuasiRandomGeneratorDimensions(generator, 2));
    OK(curandDestroyGenerator(generator));
    GIVES(CURAND_STATUS_NOT_INITIALIZED, curandGenerateUniform(generator, values, 4));

    std::vector<float> points(8);
    OK(curandCreateGeneratorHost(&generator, CURAND_RNG_QUASI_SOBOL32));
    OK(curandSetQuasiRandomGeneratorDimensions(generator, 2));
    OK(curandSetGeneratorOffset(generator, 1));
    OK(curandGenerateUniform(generator, points.data(), 8));
    EXPECT(points == std::vector<float>{0.5, 0.75, 0.25, 0.375, 0.5, 0.25, 0.75, 0.375});
}

int main() {
    OK(cublasCreate(&h));
    for (int modes = 0; modes < 8; modes++) triangles(modes & 1, modes & 2, modes & 4);
    for (auto test : {factorisations, training, capture, host_matrices, random_numbers}) test();
    OK(cublasDestroy(h));
    for (void* allocation : allocations) MUST(cudaFree(allocation));
    return verdict();
}
