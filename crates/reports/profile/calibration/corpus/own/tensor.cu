// Programs for the tensor cores, and pipelines of asynchronous copies.
#include <mma.h>

#include "../corpus.h"
#include "tensor.h"

namespace wmma = nvcuda::wmma;
using FragmentA = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major>;
using FragmentB = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major>;
using FragmentC = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

static const half *second() { return on.halves + 16 * M; }

template <typename... Parameters, typename... Arguments>
static void measure_with(int bytes, const char *version, int size, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                         Arguments... arguments) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  measure(version, size, [&] { launch_with(bytes, kernel, grid, block, arguments...); });
}

__device__ unsigned dynamic_shared() {
  extern __shared__ char bytes[];
  return (shared_address(bytes) + 1023) / 1024 * 1024;
}

__global__ void wmma_global(const half *a, const half *b, float *c, int n, int depth) {
  const int top = thread_y() * 16, left = thread() / 32 * 16;
  FragmentA p;
  FragmentB q;
  FragmentC sums;
  wmma::fill_fragment(sums, 0);
  for (int k = 0; k < depth; k += 16) {
    wmma::load_matrix_sync(p, a + top * depth + k, depth);
    wmma::load_matrix_sync(q, b + k * n + left, n);
    wmma::mma_sync(sums, p, q, sums);
  }
  wmma::store_matrix_sync(c + top * n + left, sums, n, wmma::mem_row_major);
}

// Four warps share tiles of 64 x 64.
template <int PADDING>
__global__ void wmma_shared(const half *a, const half *b, float *c, int n, int depth) {
  __shared__ __align__(32) half left[64][64 + PADDING], right[64][64 + PADDING];
  const int top = threadIdx.x / 64 * 32, side = threadIdx.x / 32 % 2 * 32;
  FragmentC sums[4];
  for (int i = 0; i < 4; i++) wmma::fill_fragment(sums[i], 0);
  for (int start = 0; start < depth; start += 64) {
    for (int turn = 0; turn < 4; turn++) {
      int row = turn * 16 + threadIdx.x / 8, column = threadIdx.x % 8 * 8;
      *(uint4 *)&left[row][column] = *(uint4 *)&a[(blockIdx.y * 64 + row) * depth + start + column];
      *(uint4 *)&right[row][column] = *(uint4 *)&b[(start + row) * n + blockIdx.x * 64 + column];
    }
    __syncthreads();
    for (int k = 0; k < 64; k += 16) {
      FragmentA p[2];
      FragmentB q[2];
      for (int i = 0; i < 2; i++) {
        wmma::load_matrix_sync(p[i], &left[top + 16 * i][k], 64 + PADDING);
        wmma::load_matrix_sync(q[i], &right[k][side + 16 * i], 64 + PADDING);
      }
      for (int i = 0; i < 4; i++) wmma::mma_sync(sums[i], p[i / 2], q[i % 2], sums[i]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * 64 + top) * n + blockIdx.x * 64 + side;
  for (int i = 0; i < 4; i++) wmma::store_matrix_sync(c + i / 2 * 16 * n + i % 2 * 16, sums[i], n, wmma::mem_row_major);
}

PROGRAM(wmma_gemm, TUNING, EVEN) {
  for (int n : {768, 2048, 4096}) {
    const dim3 grid(n / 64, n / 64);
    measure("global", n, wmma_global, dim3(n / 32, n / 32), dim3(64, 2), on.halves, second(), on.out, n, 1024);
    measure("shared", n, wmma_shared<0>, grid, 128, on.halves, second(), on.out, n, 1024);
    measure("padded", n, wmma_shared<8>, grid, 128, on.halves, second(), on.out, n, 1024);
  }
}

// Runs `compute(stage)` on each of `steps` tiles, which `fetch(step, stage)` copies STAGES - 1 steps ahead.
template <int STAGES, typename Fetch, typename Compute>
__device__ __forceinline__ void pipeline(int steps, Fetch fetch, Compute compute) {
  auto start = [&](int step) {
    if (step < steps) fetch(step, step % STAGES);
    commit_copies();
  };
  for (int step = 0; step < STAGES - 1; step++) start(step);
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    if (STAGES == 1) __syncthreads(), start(step);
    wait_for_copies<(STAGES > 1 ? STAGES - 2 : 0)>();
    __syncthreads();
    if (STAGES > 1) start(step + STAGES - 1);
    compute(step % STAGES);
  }
}

// Four warps compute TILE x TILE sums. Rows of the operands have `bytes` bytes, and a stage holds 64 of each.
template <Element ELEMENT, int TILE, int STAGES, bool SWIZZLED>
__global__ void __launch_bounds__(128) mma_gemm(const char *a, const char *b, uint2 *c, int n, int bytes) {
  constexpr int EACH = TILE / 32;
  const unsigned shared = dynamic_shared(), top = threadIdx.x / 64 * TILE / 2, side = threadIdx.x / 32 % 2 * TILE / 2;
  auto place = [&](int stage, unsigned row, unsigned piece) {
    return shared + (stage * 2 * TILE + row) * 64 + (SWIZZLED ? piece ^ row / 2 % 4 : piece) * 16;
  };
  unsigned sums[EACH][2 * EACH][4] = {};
  auto fetch = [&](int step, int stage) {
#pragma unroll
    for (int turn = 0; turn < EACH; turn++) {
      unsigned row = turn * 32 + threadIdx.x / 4, piece = threadIdx.x % 4;
      copy_async(place(stage, row, piece), a + (blockIdx.y * TILE + row) * bytes + step * 64 + piece * 16);
      copy_async(place(stage, TILE + row, piece), b + (blockIdx.x * TILE + row) * bytes + step * 64 + piece * 16);
    }
  };
  pipeline<STAGES>(bytes / 64, fetch, [&](int stage) {
#pragma unroll
    for (int piece = 0; piece < 4; piece += 2) {
      unsigned p[EACH][4], q[EACH][4];
#pragma unroll
      for (int i = 0; i < EACH; i++) {
        load_matrices(p[i], place(stage, top + 16 * i + lane() % 16, piece + lane() / 16));
        load_matrices(q[i], place(stage, TILE + side + 16 * i + lane() / 16 * 8 + lane() % 8, piece + lane() / 8 % 2));
      }
#pragma unroll
      for (int i = 0; i < EACH; i++)
#pragma unroll
        for (int j = 0; j < 2 * EACH; j++) multiply<ELEMENT>(sums[i][j], p[i], q[j / 2] + j % 2 * 2);
    }
  });
  c += ((blockIdx.y * TILE + top + lane() / 4) * n + blockIdx.x * TILE + side) / 2 + lane() % 4;
#pragma unroll
  for (int i = 0; i < 2 * EACH; i++)
#pragma unroll
    for (int j = 0; j < 2 * EACH; j++) c[4 * i * n + 4 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
}

template <Element ELEMENT, int TILE, int STAGES, bool SWIZZLED>
static void measure_mma(const char *version, int n, int bytes) {
  measure_with(STAGES * TILE * 128 + 1024, version, n, mma_gemm<ELEMENT, TILE, STAGES, SWIZZLED>, dim3(n / TILE, n / TILE),
               128, (char *)on.halves, (char *)second(), (uint2 *)on.out, n, bytes);
}

PROGRAM(mma_gemm, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    measure_mma<F16, 128, 1, false>("one_stage_plain", n, 2048);
    measure_mma<F16, 128, 1, true>("one_stage", n, 2048);
    measure_mma<F16, 128, 2, true>("two_stages", n, 2048);
    measure_mma<F16, 128, 4, true>("four_stages", n, 2048);
    measure_mma<F16, 64, 3, true>("small_tiles", n, 2048);
    measure_mma<TF32, 64, 3, true>("tf32", n, 4096);
    measure_mma<S8, 128, 3, true>("bytes", n, 1024);
  }
}

// Each of four warps attends for 16 queries of 64 halves, over tiles of 64 keys and values.
template <int STAGES, bool SWIZZLED>
__global__ void __launch_bounds__(128) flash_attention(const unsigned *queries, const half *pairs, half2 *out, int length) {
  const unsigned shared = dynamic_shared();
  auto place = [&](int stage, unsigned row, unsigned piece) {
    return shared + (stage * 128 + row) * 128 + (SWIZZLED ? piece ^ row % 8 : piece) * 16;
  };
  const int first = (thread() / 32 * 16 + lane() / 4) * 32 + lane() % 4;
  unsigned query[4][4], sums[8][4] = {};
  for (int k = 0; k < 16; k++) query[k / 4][k % 4] = queries[first + k % 2 * 256 + k / 2 * 4];
  float top[2] = {}, total[2] = {};
  pairs += blockIdx.x * 64 / length * length * 128;
  auto fetch = [&](int step, int stage) {
#pragma unroll
    for (int turn = 0; turn < 8; turn++) {
      unsigned row = turn * 16 + threadIdx.x / 8, piece = threadIdx.x % 8;
      copy_async(place(stage, row, piece), pairs + (step * 128 + row) * 64 + piece * 8);
    }
  };
  pipeline<STAGES>(length / 64, fetch, [&](int stage) {
    unsigned scores[8][4] = {}, weights[4][4], parts[4];
#pragma unroll
    for (int k = 0; k < 16; k++) {
      load_matrices(parts, place(stage, k % 4 * 16 + lane() / 16 * 8 + lane() % 8, k / 4 * 2 + lane() / 8 % 2));
      for (int j = 0; j < 2; j++) multiply<F16>(scores[k % 4 * 2 + j], query[k / 4], parts + 2 * j);
    }
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float higher = top[row];
      for (int k = 0; k < 16; k++) higher = fmaxf(higher, __uint_as_float(scores[k / 2][2 * row + k % 2]));
      for (int distance : {1, 2}) higher = fmaxf(higher, __shfl_xor_sync(~0u, higher, distance));
      const float shrink = __expf(top[row] - higher);
      top[row] = higher, total[row] *= shrink;
#pragma unroll
      for (int j = 0; j < 8; j++) {
        float pair[2];
        for (int k = 0; k < 2; k++) {
          total[row] += pair[k] = __expf(__uint_as_float(scores[j][2 * row + k]) - higher);
          sums[j][2 * row + k] = __float_as_uint(__uint_as_float(sums[j][2 * row + k]) * shrink);
        }
        half2 packed = __floats2half2_rn(pair[0], pair[1]);
        weights[j / 2][j % 2 * 2 + row] = (unsigned &)packed;
      }
    }
#pragma unroll
    for (int k = 0; k < 16; k++) {
      load_matrices<true>(parts, place(stage, 64 + k / 4 * 16 + lane() % 16, k % 4 * 2 + lane() / 16));
      for (int j = 0; j < 2; j++) multiply<F16>(sums[k % 4 * 2 + j], weights[k / 4], parts + 2 * j);
    }
  });
#pragma unroll
  for (int row = 0; row < 2; row++) {
    for (int distance : {1, 2}) total[row] += __shfl_xor_sync(~0u, total[row], distance);
    const float scale = 1 / total[row];
#pragma unroll
    for (int j = 0; j < 8; j++)
      out[first + row * 256 + j * 4] =
          __floats2half2_rn(__uint_as_float(sums[j][2 * row]) * scale, __uint_as_float(sums[j][2 * row + 1]) * scale);
  }
}

PROGRAM(flash_attention, HELD_OUT, EVEN) {
  for (int heads : {8, 96}) {
    auto version = [&](const char *name, int stages, auto kernel) {
      measure_with(stages * 16 * K + 1024, name, heads, kernel, heads * 16, 128, (unsigned *)on.halves, second(), (half2 *)on.out, 1024);
    };
    version("plain", 1, flash_attention<1, false>);
    version("swizzled", 1, flash_attention<1, true>);
    version("two_stages", 2, flash_attention<2, true>);
  }
}

// One warp feeds the stages by TMA, and GROUPS warpgroups compute 64 x N sums each.
template <int GROUPS, int N, int STAGES>
__global__ void __launch_bounds__(128 * GROUPS + 32)
    wgmma_gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, half2 *c, int n, int steps) {
  constexpr int STAGE_BYTES = (64 * GROUPS + N) * 128;
  __shared__ unsigned long long barriers[2 * STAGES];
  const unsigned shared = dynamic_shared(), full = shared_address(barriers), empty = full + 8 * STAGES, warp = threadIdx.x / 32;
  if (threadIdx.x < STAGES) init_barrier(full + 8 * threadIdx.x, 1), init_barrier(empty + 8 * threadIdx.x, 4 * GROUPS);
  fence_async();
  __syncthreads();
  if (warp == 4 * GROUPS) {
    for (int step = 0; step < steps && lane() == 0; step++) {
      const unsigned slot = step % STAGES, stage = shared + slot * STAGE_BYTES;
      if (step >= STAGES) wait_for_phase(empty + 8 * slot, (step / STAGES - 1) % 2);
      expect_bytes(full + 8 * slot, STAGE_BYTES);
      fetch_box(stage, a, step * 64, blockIdx.y * 64 * GROUPS, full + 8 * slot);
      fetch_box(stage + GROUPS * 8192, b, step * 64, blockIdx.x * N, full + 8 * slot);
    }
    return;
  }
  float sums[N / 2] = {};
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    const unsigned slot = step % STAGES, stage = shared + slot * STAGE_BYTES;
    wait_for_phase(full + 8 * slot, step / STAGES % 2);
    __syncwarp();
    multiply_stage<N>(sums, stage + warp / 4 * 8192, stage + GROUPS * 8192);
    if (lane() == 0) arrive(empty + 8 * slot);
  }
  c += ((blockIdx.y * 64 * GROUPS + 16 * warp + lane() / 4) * n + blockIdx.x * N) / 2 + lane() % 4;
#pragma unroll
  for (int j = 0; j < N / 4; j++) c[j % 2 * 4 * n + j / 2 * 4] = __floats2half2_rn(sums[2 * j], sums[2 * j + 1]);
}

template <int GROUPS, int N, int STAGES>
static void measure_wgmma(const char *version, int n, int depth) {
  measure_with(STAGES * (64 * GROUPS + N) * 128 + 1024, version, n, wgmma_gemm<GROUPS, N, STAGES>, dim3(n / N, n / 64 / GROUPS),
               128 * GROUPS + 32, map_boxes(on.halves, n, depth, 64 * GROUPS), map_boxes(second(), n, depth, N),
               (half2 *)on.out, n, depth / 64);
}

PROGRAM(wgmma_gemm, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    measure_wgmma<1, 64, 4>("small_tiles", n, 2048);
    measure_wgmma<2, 128, 1>("one_stage", n, 2048);
    measure_wgmma<2, 128, 3>("three_stages", n, 2048);
    measure_wgmma<2, 256, 2>("wide_two_stages", n, 2048);
    measure_wgmma<2, 256, 4>("wide", n, 2048);
  }
}

// Each block sums the squares of `steps` runs of 8 KiB, which it copies by TMA or by cp.async.
template <int STAGES, bool BULK>
__global__ void sum_squares(const float *in, float *out, int steps) {
  __shared__ __align__(128) float tiles[STAGES][2048];
  __shared__ unsigned long long barriers[STAGES];
  in += blockIdx.x * steps * 2048;
  float sum = 0;
  auto compute = [&](int stage) {
    for (int k = 0; k < 8; k++) sum += tiles[stage][k * 256 + threadIdx.x] * tiles[stage][k * 256 + threadIdx.x];
  };
  if (BULK) {
    auto fetch = [&](int step) {
      if (threadIdx.x != 0 || step >= steps) return;
      expect_bytes(shared_address(barriers + step % STAGES), 8192);
      fetch_bytes(shared_address(tiles[step % STAGES]), in + step * 2048, 8192, shared_address(barriers + step % STAGES));
    };
    if (threadIdx.x < STAGES) init_barrier(shared_address(barriers + threadIdx.x), 1);
    fence_async();
    __syncthreads();
    for (int step = 0; step < STAGES; step++) fetch(step);
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
      wait_for_phase(shared_address(barriers + step % STAGES), step / STAGES % 2);
      compute(step % STAGES);
      __syncthreads();
      fetch(step + STAGES);
    }
  } else {
    auto fetch = [&](int step, int stage) {
      for (int k = 4 * threadIdx.x; k < 2048; k += 1024) copy_async(shared_address(tiles[stage] + k), in + step * 2048 + k);
    };
    pipeline<STAGES>(steps, fetch, compute);
  }
  out[thread()] = sum;
}

PROGRAM(staged_sums, TUNING, EVEN) {
  for (int n : {4 * M, 32 * M}) {
    measure("one_stage", n, sum_squares<1, false>, 128, 256, on.x, on.out, n / 128 / 2048);
    measure("four_stages", n, sum_squares<4, false>, 128, 256, on.x, on.out, n / 128 / 2048);
    measure("bulk_one_stage", n, sum_squares<1, true>, 128, 256, on.x, on.out, n / 128 / 2048);
    measure("bulk_four_stages", n, sum_squares<4, true>, 128, 256, on.x, on.out, n / 128 / 2048);
  }
}

// A linear layer with an activation, as Triton would write it: the warps that multiply also copy.
template <int GROUPS, int N, int STAGES>
__global__ void __launch_bounds__(128 * GROUPS) linear_layer(const half *a, const half *b, half2 *c, int n, int depth) {
  constexpr int ROWS = 64 * GROUPS + N;
  const unsigned shared = dynamic_shared();
  float sums[N / 2] = {};
  auto fetch = [&](int step, int stage) {
#pragma unroll
    for (int first = 0; first < ROWS; first += 16 * GROUPS) {
      const unsigned row = first + threadIdx.x / 8, piece = threadIdx.x % 8;
      const half *from = first < 64 * GROUPS ? a + (blockIdx.y * 64 * GROUPS + row) * depth : b + (blockIdx.x * N + row - 64 * GROUPS) * depth;
      copy_async(shared + (stage * ROWS + row) * 128 + (piece ^ row % 8) * 16, from + step * 64 + piece * 8);
    }
  };
  pipeline<STAGES>(depth / 64, fetch, [&](int stage) {
    fence_async();
    multiply_stage<N>(sums, shared + stage * ROWS * 128 + threadIdx.x / 128 * 8192, shared + (stage * ROWS + 64 * GROUPS) * 128);
  });
  c += ((blockIdx.y * 64 * GROUPS + threadIdx.x / 32 * 16 + lane() / 4) * n + blockIdx.x * N) / 2 + lane() % 4;
  auto activate = [](float x) { return __fdividef(x, 1 + __expf(-x)); };
#pragma unroll
  for (int j = 0; j < N / 4; j++) c[j % 2 * 4 * n + j / 2 * 4] = __floats2half2_rn(activate(sums[2 * j]), activate(sums[2 * j + 1]));
}

template <int GROUPS, int N, int STAGES>
static void measure_layer(const char *version, int n) {
  measure_with(STAGES * (64 * GROUPS + N) * 128 + 1024, version, n, linear_layer<GROUPS, N, STAGES>,
               dim3(n / N, n / 64 / GROUPS), 128 * GROUPS, on.halves, second(), (half2 *)on.out, n, 1536);
}

PROGRAM(linear_layer, HELD_OUT, EVEN) {
  for (int n : {1280, 5120}) {
    measure_layer<1, 64, 1>("one_stage", n);
    measure_layer<1, 64, 3>("small_tiles", n);
    measure_layer<2, 128, 3>("large_tiles", n);
    measure_layer<2, 256, 3>("wide", n);
  }
}
