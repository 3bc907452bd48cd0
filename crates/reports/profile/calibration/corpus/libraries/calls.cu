// Calls of cuBLAS, cuFFT and cuRAND, which the model prices without seeing their kernels.
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>

#include <cstdio>
#include <cstdlib>

#include "../corpus.h"

static void require(int status) {
  if (status == 0) return;
  fprintf(stderr, "a library fails with status %d\n", status);
  exit(1);
}

#define MEASURE(version, size, call) measure(version, size, [&] { require(call); })

static cublasHandle_t blas() {
  static cublasHandle_t handle;
  if (!handle) require(cublasCreate(&handle));
  return handle;
}

static const float ONE = 1, ZERO = 0;

static int product(cudaDataType type, cublasComputeType_t arithmetic, int m, int n, int k, int batch = 1) {
  const bool is_wide = type == CUDA_R_32F;
  const void *a = is_wide ? static_cast<const void *>(on.x) : on.halves;
  const void *b = is_wide ? static_cast<const void *>(on.y) : on.halves + 16 * M;
  return cublasGemmStridedBatchedEx(blas(), CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &ONE, a, type, k, m * k, b, type, k, n * k, &ZERO,
                                    on.out, type, m, m * n, batch, arithmetic, CUBLAS_GEMM_DEFAULT);
}

PROGRAM(square_products, TUNING, WHOLE) {
  for (int n : {256, 512, 1024, 2048, 4096}) {
    MEASURE("f32", n, product(CUDA_R_32F, CUBLAS_COMPUTE_32F, n, n, n));
    MEASURE("tf32", n, product(CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, n, n, n));
    MEASURE("f16", n, product(CUDA_R_16F, CUBLAS_COMPUTE_32F, n, n, n));
  }
}

PROGRAM(matrix_by_vector, TUNING, WHOLE) {
  for (int n : {512, 2048, 8192}) {
    MEASURE("columns", n, cublasSgemv(blas(), CUBLAS_OP_N, n, n, &ONE, on.x, n, on.y, 1, &ZERO, on.out, 1));
    MEASURE("rows", n, cublasSgemv(blas(), CUBLAS_OP_T, n, n, &ONE, on.x, n, on.y, 1, &ZERO, on.out, 1));
  }
}

PROGRAM(model_layers, HELD_OUT, WHOLE) {
  for (int tokens : {16, 384, 4096}) {
    MEASURE("f32", tokens, product(CUDA_R_32F, CUBLAS_COMPUTE_32F, 3072, tokens, 768));
    MEASURE("tf32", tokens, product(CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, 3072, tokens, 768));
    MEASURE("bf16", tokens, product(CUDA_R_16BF, CUBLAS_COMPUTE_32F, 3072, tokens, 768));
  }
}

PROGRAM(vectors, TUNING, WHOLE) {
  require(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_DEVICE));
  for (int n : {64 * K, 2 * M, 32 * M}) {
    MEASURE("axpy", n, cublasSaxpy(blas(), n, on.y, on.x, 1, on.out, 1));
    MEASURE("dot", n, cublasSdot(blas(), n, on.x, 1, on.y, 1, on.out));
  }
  require(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_HOST));
}

PROGRAM(thin_products, TUNING, WHOLE) {
  for (int rows : {8, 128, 1024}) {
    MEASURE("f32", rows, product(CUDA_R_32F, CUBLAS_COMPUTE_32F, 4096, rows, 4096));
    MEASURE("f16", rows, product(CUDA_R_16F, CUBLAS_COMPUTE_32F, 4096, rows, 4096));
  }
}

PROGRAM(batched_products, HELD_OUT, WHOLE) {
  for (int n : {128, 512}) {
    MEASURE("f32", n, product(CUDA_R_32F, CUBLAS_COMPUTE_32F, n, n, 64, 96));
    MEASURE("f16", n, product(CUDA_R_16F, CUBLAS_COMPUTE_32F, n, n, 64, 96));
  }
}

PROGRAM(double_products, TUNING, WHOLE) {
  const double one = 1, zero = 0;
  const auto *a = reinterpret_cast<const double *>(on.x), *b = reinterpret_cast<const double *>(on.y);
  auto *c = reinterpret_cast<double *>(on.out);
  for (int n : {512, 2048}) MEASURE("f64", n, cublasDgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n));
}

static void measure_transforms(const char *version, int points, int rank, int side) {
  int sides[] = {side, side};
  cufftHandle plan;
  require(cufftPlanMany(&plan, rank, sides, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, points / side / (rank == 2 ? side : 1)));
  auto *in = reinterpret_cast<cufftComplex *>(const_cast<float *>(on.x));
  MEASURE(version, points, cufftExecC2C(plan, in, reinterpret_cast<cufftComplex *>(on.out), CUFFT_FORWARD));
  require(cufftDestroy(plan));
}

PROGRAM(transforms, TUNING, WHOLE) {
  for (int points : {M, 16 * M}) {
    measure_transforms("short_rows", points, 1, 1024);
    measure_transforms("long_rows", points, 1, M);
    measure_transforms("squares", points, 2, 1024);
  }
}

PROGRAM(random_numbers, HELD_OUT, WHOLE) {
  curandGenerator_t generator;
  require(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  for (int n : {M, 32 * M}) {
    MEASURE("uniform", n, curandGenerateUniform(generator, on.out, n));
    MEASURE("normal", n, curandGenerateNormal(generator, on.out, n, 0, 1));
  }
  require(curandDestroyGenerator(generator));
}
