// cuBLAS beside two peers: OpenBLAS for a matrix product, and a loop that only reads memory for matrix-vector products.
// Both sides use every core.
#include <cublas_v2.h>
#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

static cublasHandle_t handle;
static const float one = 1, zero = 0;

template <typename Body>
static double milliseconds(int rounds, Body body) {
    double best = 1e9;
    for (int round = 0; round < rounds; round++) {
        const auto start = std::chrono::steady_clock::now();
        if (body() != 0 || cudaDeviceSynchronize() != 0) exit(1);
        best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
}

// The peer's time over ours. They take turns and the median counts, since the speed of a shared machine drifts.
template <typename Ours, typename Peer>
static double speed_ratio(Ours ours, Peer peer) {
    std::vector<double> ratios(31);
    for (double& ratio : ratios) ratio = milliseconds(2, peer) / milliseconds(2, ours);
    std::sort(ratios.begin(), ratios.end());
    return ratios[ratios.size() / 2];
}

static float* filled(size_t bytes) {
    float* device;
    cudaMalloc(&device, bytes);
    cudaMemset(device, 0x3c, bytes);
    return device;
}

// Every core sums its part of the words.
static bool read_all(const unsigned* words, size_t count) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<unsigned> sums(CPU_COUNT(&allowed));
    const size_t part = count / sums.size();
    std::vector<std::thread> threads;
    for (size_t i = 0; i < sums.size(); i++)
        threads.emplace_back([&, i] { sums[i] = std::accumulate(words + i * part, words + (i + 1) * part, 0u); });
    for (auto& thread : threads) thread.join();
    return sums[0] != sums.back();
}

static void matrix_vector() {
    const size_t bytes = 512 << 20;
    auto words = (unsigned*)aligned_alloc(2 << 20, bytes);
    madvise(words, bytes, MADV_HUGEPAGE);
    memset(words, 1, bytes);
    float *a = filled(bytes), *x = filled(1 << 20), *y = filled(1 << 20);
    const struct { const char* name; cudaDataType type; int size; } types[] = {
        {"f32", CUDA_R_32F, 4}, {"f16", CUDA_R_16F, 2}, {"bf16", CUDA_R_16BF, 2}};
    for (auto [name, type, size] : types)
        for (auto op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
            const int k = 8192, m = bytes / size / k;
            const auto product = [&, type = type] {
                return cublasGemmEx(handle, op, CUBLAS_OP_N, m, 1, k, &one, a, type, op == CUBLAS_OP_N ? m : k, x, type, k, &zero,
                                    y, type, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
            };
            const double share = speed_ratio(product, [&] { return read_all(words, bytes / sizeof *words); });
            printf("%s %c matrix by vector: %.0f%% of the speed of reading\n", name, "NT"[op], 100 * share);
        }
}

static int matrix_matrix() {
    using Sgemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
    const int n = 1024, by_columns = 102, plain = 111;
    float *a = filled(4 * n * n), *b = filled(4 * n * n), *c = filled(4 * n * n);
    const double ours = milliseconds(40, [&] { return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n); });
    void* openblas = dlopen("libopenblas.so.0", RTLD_NOW);
    if (!openblas) return puts("OpenBLAS is missing: apt-get install libopenblas0"), 1;
    const auto sgemm = (Sgemm*)dlsym(openblas, "cblas_sgemm");
    std::vector<float> host_a(n * n, 0.01f), host_b = host_a, host_c = host_a;
    const double theirs = milliseconds(40, [&] {
        return sgemm(by_columns, plain, plain, n, n, n, 1, host_a.data(), n, host_b.data(), n, 0, host_c.data(), n), 0;
    });
    printf("cublasSgemm at 1024: %.1f ms, %.2f times OpenBLAS's %.1f ms\n", ours, ours / theirs, theirs);
    return 0;
}

int main() {
    cublasCreate(&handle);
    matrix_vector();
    return matrix_matrix();
}
