// Matrix products and their like, without tensor cores.
#include "../corpus.h"

template <bool COALESCED>
__global__ void gemm_naive(const float *a, const float *b, float *c, int n, int depth) {
  int row = COALESCED ? thread_y() : thread(), column = COALESCED ? thread() : thread_y();
  float sum = 0;
  for (int k = 0; k < depth; k++) sum += a[row * depth + k] * b[k * n + column];
  c[row * n + column] = sum;
}

template <typename T, int TILE>
__global__ void gemm_tiles(const T *a, const T *b, T *c, int n, int depth) {
  __shared__ T left[TILE][TILE], right[TILE][TILE];
  T sum = 0;
  for (int start = 0; start < depth; start += TILE) {
    left[threadIdx.y][threadIdx.x] = a[thread_y() * depth + start + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + thread()];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[threadIdx.y][k] * right[k][threadIdx.x];
    __syncthreads();
  }
  c[thread_y() * n + thread()] = sum;
}

// Each of 256 threads holds EACH x EACH sums, in runs of four. With PREFETCH, it loads the next tiles meanwhile.
template <int EACH, bool PREFETCH>
__global__ void __launch_bounds__(256) gemm_registers(const float *a, const float *b, float *c, int n, int depth) {
  constexpr int TILE = 16 * EACH, STEP = 1024 / TILE;
  __shared__ float left[STEP][TILE], right[STEP][TILE];
  const int x = threadIdx.x % 16 * 4, y = threadIdx.x / 16 * 4;
  const int a_row = threadIdx.x * 4 / STEP, a_column = threadIdx.x * 4 % STEP;
  const int b_row = threadIdx.x * 4 / TILE, b_column = threadIdx.x * 4 % TILE;
  a += (blockIdx.y * TILE + a_row) * depth + a_column;
  b += b_row * n + blockIdx.x * TILE + b_column;
  float sums[EACH][EACH] = {};
  float4 p = *(float4 *)a, q = *(float4 *)b;
  for (int start = 0; start < depth; start += STEP) {
    if (!PREFETCH) p = *(float4 *)(a + start), q = *(float4 *)(b + start * n);
    left[a_column][a_row] = p.x, left[a_column + 1][a_row] = p.y;
    left[a_column + 2][a_row] = p.z, left[a_column + 3][a_row] = p.w;
    for (int k = 0; k < 4; k++) right[b_row][b_column + k] = (&q.x)[k];
    __syncthreads();
    if (PREFETCH) p = *(float4 *)(a + start + STEP), q = *(float4 *)(b + (start + STEP) * n);
#pragma unroll
    for (int k = 0; k < STEP; k++)
#pragma unroll
      for (int i = 0; i < EACH; i++)
#pragma unroll
        for (int j = 0; j < EACH; j++) sums[i][j] += left[k][y + i / 4 * 64 + i % 4] * right[k][x + j / 4 * 64 + j % 4];
    __syncthreads();
  }
  c += (blockIdx.y * TILE + y) * n + blockIdx.x * TILE + x;
#pragma unroll
  for (int i = 0; i < EACH; i++)
#pragma unroll
    for (int j = 0; j < EACH; j++) c[(i / 4 * 64 + i % 4) * n + j / 4 * 64 + j % 4] = sums[i][j];
}

PROGRAM(sgemm, TUNING, EVEN) {
  for (int n : {512, 1536, 3072}) {
    const int depth = 384;
    const dim3 grid(n / 16, n / 16), block(16, 16);
    measure("uncoalesced", n, gemm_naive<false>, grid, block, on.x, on.y, on.out, n, depth);
    measure("naive", n, gemm_naive<true>, grid, block, on.x, on.y, on.out, n, depth);
    measure("tiles_16", n, gemm_tiles<float, 16>, grid, block, on.x, on.y, on.out, n, depth);
    measure("tiles_32", n, gemm_tiles<float, 32>, dim3(n / 32, n / 32), dim3(32, 32), on.x, on.y, on.out, n, depth);
    measure("doubles", n, gemm_tiles<double, 16>, grid, block, (double *)on.x, (double *)on.y, (double *)on.out, n, depth);
    measure("registers_4", n, gemm_registers<4, false>, dim3(n / 64, n / 64), 256, on.x, on.y, on.out, n, depth);
    measure("registers_8", n, gemm_registers<8, false>, dim3(n / 128, n / 128), 256, on.x, on.y, on.out, n, depth);
    measure("prefetch", n, gemm_registers<8, true>, dim3(n / 128, n / 128), 256, on.x, on.y, on.out, n, depth);
  }
}

// A warp multiplies a row of 4-bit weights by a vector of bytes.
template <bool PACKED>
__global__ void gemv_quantised(const unsigned *weights, const half *scales, const int2 *x, float *out, int words) {
  const int start = thread() / 32 * words;
  float sum = 0;
  for (int k = lane(); k < words; k += 32) {
    unsigned bits = weights[start + k];
    int2 bytes = x[k];
    int part = 0;
    if (PACKED) part = __dp4a(int(bits & 0x0f0f0f0f), bytes.x, __dp4a(int(bits >> 4 & 0x0f0f0f0f), bytes.y, 0));
    else
      for (int i = 0; i < 32; i += 8) part += (bits >> i & 15) * char(bytes.x >> i) + (bits >> i + 4 & 15) * char(bytes.y >> i);
    sum += part * float(scales[(start + k) / 4]);
  }
  sum = warp_sum(sum);
  if (lane() == 0) out[thread() / 32] = sum;
}

PROGRAM(quantised_gemv, TUNING, EVEN) {
  for (int n : {4096, 11008}) {
    measure("scalar", n, gemv_quantised<false>, n / 4, 128, on.random, on.halves, (int2 *)on.y, on.out, n / 8);
    measure("dp4a", n, gemv_quantised<true>, n / 4, 128, on.random, on.halves, (int2 *)on.y, on.out, n / 8);
  }
}

__global__ void distances(const float *a, const float *b, float *out, int n, int width) {
  float sum = 0;
  for (int k = 0; k < width; k++) sum += fabsf(a[thread_y() * width + k] - b[thread() * width + k]);
  out[thread_y() * n + thread()] = sum;
}

template <int EACH, int PADDING>
__global__ void distances_in_tiles(const float *a, const float *b, float *out, int n, int width) {
  __shared__ float left[16 * EACH][16 + PADDING], right[16 * EACH][16 + PADDING];
  const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 16 * EACH, side = blockIdx.x * 16 * EACH;
  float sums[EACH][EACH] = {};
  for (int start = 0; start < width; start += 16) {
    for (int i = 0; i < 16 * EACH; i += 16) {
      left[i + y][x] = a[(top + i + y) * width + start + x];
      right[i + y][x] = b[(side + i + y) * width + start + x];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) sums[i][j] += fabsf(left[16 * i + y][k] - right[16 * j + x][k]);
    __syncthreads();
  }
  for (int i = 0; i < EACH; i++)
    for (int j = 0; j < EACH; j++) out[(top + 16 * i + y) * n + side + 16 * j + x] = sums[i][j];
}

PROGRAM(distances, HELD_OUT, EVEN) {
  for (int n : {768, 3072}) {
    const dim3 grid(n / 16, n / 16), block(16, 16);
    measure("naive", n, distances, grid, block, on.x, on.y, on.out, n, 128);
    measure("tiles", n, distances_in_tiles<1, 0>, grid, block, on.x, on.y, on.out, n, 128);
    measure("padded", n, distances_in_tiles<1, 1>, grid, block, on.x, on.y, on.out, n, 128);
    measure("registers", n, distances_in_tiles<4, 1>, dim3(n / 64, n / 64), block, on.x, on.y, on.out, n, 128);
  }
}

// Many products of 8 x 8 matrices.
__global__ void small_by_thread(const float *a, const float *b, float *c) {
  const int start = thread() * 64;
  for (int i = 0; i < 64; i++) {
    float sum = 0;
    for (int k = 0; k < 8; k++) sum += a[start + i / 8 * 8 + k] * b[start + k * 8 + i % 8];
    c[start + i] = sum;
  }
}

__global__ void small_by_element(const float *a, const float *b, float *c) {
  float sum = 0;
  for (int k = 0; k < 8; k++) sum += a[thread() / 8 * 8 + k] * b[thread() / 64 * 64 + k * 8 + thread() % 8];
  c[thread()] = sum;
}

PROGRAM(small_products, TUNING, EVEN) {
  for (int n : {16 * K, 256 * K}) {
    measure("by_thread", n, small_by_thread, n / 64, 64, on.x, on.y, on.out);
    measure("by_element", n, small_by_element, n / 4, 256, on.x, on.y, on.out);
  }
}

// A thread attends for one query of 32 numbers, with a running softmax.
template <bool STAGED>
__global__ void attend(const float *queries, const float *pairs, float *out, int length) {
  __shared__ float tile[16 * 64];
  float query[32], sums[32] = {}, top = 0, total = 0;
  for (int k = 0; k < 32; k++) query[k] = queries[thread() * 32 + k];
  for (int start = 0; start < length; start += 16) {
    if (STAGED) {
      __syncthreads();
      for (int k = threadIdx.x; k < 16 * 64; k += blockDim.x) tile[k] = pairs[start * 64 + k];
      __syncthreads();
    }
#pragma unroll 1
    for (int row = 0; row < 16; row++) {
      const float *pair = STAGED ? tile + row * 64 : pairs + (start + row) * 64;
      float score = 0;
      for (int k = 0; k < 32; k++) score += query[k] * pair[k];
      float higher = fmaxf(top, score), shrink = __expf(top - higher), weight = __expf(score - higher);
      for (int k = 0; k < 32; k++) sums[k] = sums[k] * shrink + weight * pair[32 + k];
      total = total * shrink + weight, top = higher;
    }
  }
  for (int k = 0; k < 32; k++) out[thread() * 32 + k] = sums[k] / total;
}

PROGRAM(plain_attention, TUNING, EVEN) {
  for (int n : {8 * K, 128 * K}) {
    measure("global", n, attend<false>, n / 64, 64, on.x, on.y, on.out, 192);
    measure("staged", n, attend<true>, n / 64, 64, on.x, on.y, on.out, 192);
  }
}

// A layer of 3 x 3 filters. A thread computes EACH channels of one pixel.
template <int EACH>
__global__ void convolution_layer(const float *in, const float *filters, float *out, int n, int channels) {
  float sums[EACH] = {};
  for (int channel = 0; channel < channels; channel++)
    for (int k = 0; k < 9; k++) {
      float value = in[(channel * n + thread_y() + k / 3) * n + thread() + k % 3];
      for (int i = 0; i < EACH; i++) sums[i] += value * filters[((blockIdx.z * EACH + i) * channels + channel) * 9 + k];
    }
  for (int i = 0; i < EACH; i++) out[((blockIdx.z * EACH + i) * n + thread_y()) * n + thread()] = fmaxf(sums[i], 0);
}

PROGRAM(convolution_layer, HELD_OUT, EVEN) {
  for (int n : {64, 256}) {
    measure("one_channel", n, convolution_layer<1>, dim3(n / 32, n / 4, 64), dim3(32, 4), on.x, on.y, on.out, n, 32);
    measure("eight_channels", n, convolution_layer<8>, dim3(n / 32, n / 4, 8), dim3(32, 4), on.x, on.y, on.out, n, 32);
  }
}
