// Stencils, filters, and programs of many short launches.
#include "../corpus.h"

template <typename T, bool BY_ROWS>
__global__ void jacobi(const T *in, T *out, int n) {
  int x = BY_ROWS ? thread() : thread_y(), y = BY_ROWS ? thread_y() : thread(), i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = T(0.25) * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

__global__ void jacobi_tiles(const float *in, float *out, int n) {
  __shared__ float tile[18][18];
  int x = thread(), y = thread_y(), i = y * n + x, u = threadIdx.x + 1, v = threadIdx.y + 1;
  tile[v][u] = in[i];
  if (u == 1 && x > 0) tile[v][0] = in[i - 1];
  if (u == 16 && x < n - 1) tile[v][17] = in[i + 1];
  if (v == 1 && y > 0) tile[0][u] = in[i - n];
  if (v == 16 && y < n - 1) tile[17][u] = in[i + n];
  __syncthreads();
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = 0.25f * (tile[v][u - 1] + tile[v][u + 1] + tile[v - 1][u] + tile[v + 1][u]);
}

PROGRAM(jacobi, TUNING, EVEN) {
  for (int n : {1280, 4096}) {
    const dim3 grid(n / 16, n / 16), block(16, 16);
    measure("rows", n, jacobi<float, true>, grid, block, on.x, on.out, n);
    measure("columns", n, jacobi<float, false>, grid, block, on.x, on.out, n);
    measure("doubles", n, jacobi<double, true>, dim3(n / 64, n / 4), dim3(64, 4), (double *)on.x, (double *)on.out, n);
    measure("tiles", n, jacobi_tiles, grid, block, on.x, on.out, n);
  }
}

__constant__ float weights[256];

__global__ void convolve_checked(const float *in, const float *filter, float *out, int n, int radius) {
  float sum = 0;
  for (int v = -radius; v <= radius; v++)
    for (int u = -radius; u <= radius; u++) {
      int x = thread() + u, y = thread_y() + v;
      if (x >= 0 && y >= 0 && x < n && y < n) sum += in[y * n + x] * filter[(v + radius) * (2 * radius + 1) + u + radius];
    }
  out[thread_y() * n + thread()] = sum;
}

__global__ void convolve_unrolled(const float *in, float *out, int n) {
  float sum = 0;
  for (int v = 0; v < 7; v++)
    for (int u = 0; u < 7; u++) sum += in[(thread_y() + v) * n + thread() + u] * weights[v * 7 + u];
  out[thread_y() * n + thread()] = sum;
}

__global__ void convolve_tiles(const float *in, float *out, int n) {
  __shared__ float tile[14][38];
  for (int k = threadIdx.y * 32 + threadIdx.x; k < 14 * 38; k += 256)
    tile[k / 38][k % 38] = in[(blockIdx.y * 8 + k / 38) * n + blockIdx.x * 32 + k % 38];
  __syncthreads();
  float sum = 0;
  for (int v = 0; v < 7; v++)
    for (int u = 0; u < 7; u++) sum += tile[threadIdx.y + v][threadIdx.x + u] * weights[v * 7 + u];
  out[thread_y() * n + thread()] = sum;
}

PROGRAM(convolution, TUNING, EVEN) {
  for (int n : {768, 3072}) {
    const dim3 grid(n / 32, n / 8), block(32, 8);
    measure("checked", n, convolve_checked, grid, block, on.x, on.y, on.out, n, 3);
    measure("unrolled", n, convolve_unrolled, grid, block, on.x, on.out, n);
    measure("tiles", n, convolve_tiles, grid, block, on.x, on.out, n);
  }
}

// The cube starts one plane into its buffer.
__global__ void heat(const float *in, float *out, int n) {
  int i = ((blockIdx.z * blockDim.z + threadIdx.z + 1) * n + thread_y()) * n + thread();
  out[i] = 0.4f * in[i] + 0.1f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
}

__global__ void heat_marching(const float *in, float *out, int n) {
  int i = (n + thread_y()) * n + thread();
  float below = in[i - n * n], here = in[i];
  for (int z = 0; z < n; z++, i += n * n) {
    float above = in[i + n * n];
    out[i] = 0.4f * here + 0.1f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + below + above);
    below = here, here = above;
  }
}

PROGRAM(heat, HELD_OUT, EVEN) {
  for (int n : {128, 256, 384}) {
    measure("cubes", n, heat, dim3(n / 8, n / 8, n / 8), dim3(8, 8, 8), on.x, on.out, n);
    measure("slabs", n, heat, dim3(n / 64, n / 4, n), dim3(64, 4), on.x, on.out, n);
    measure("marching", n, heat_marching, dim3(n / 32, n / 4), dim3(32, 4), on.x, on.out, n);
  }
}

__global__ void fir(const float *in, const float *taps, float *out, int count) {
  float sum = 0;
  for (int k = 0; k < count; k++) sum += in[thread() + k] * taps[k];
  out[thread()] = sum;
}

// The sum stays in memory, since the compiler cannot know that it is no input.
__global__ void fir_aliased(const float *in, const float *taps, float *out, int count) {
  out[thread()] = 0;
  for (int k = 0; k < count; k++) out[thread()] += in[thread() + k] * taps[k];
}

__global__ void fir_shared(const float *in, float *out, int count) {
  __shared__ float window[512];
  for (int k = threadIdx.x; k < 256 + count; k += 256) window[k] = in[blockIdx.x * 256 + k];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < count; k++) sum += window[threadIdx.x + k] * weights[k];
  out[thread()] = sum;
}

PROGRAM(fir, TUNING, EVEN) {
  for (int n : {16 * K, 2 * M}) {
    measure("global", n, fir, n / 256, 256, on.x, on.y, on.out, 128);
    measure("aliased", n, fir_aliased, n / 256, 256, on.x, on.y, on.out, 128);
    measure("shared", n, fir_shared, n / 256, 256, on.x, on.out, 128);
  }
}

template <bool WRAPS>
__global__ void life(const unsigned char *in, unsigned char *out, int n) {
  int neighbours = 0;
  for (int v = -1; v <= 1; v++)
    for (int u = -1; u <= 1; u++) {
      int x = WRAPS ? (thread() + u + n) % n : min(max(thread() + u, 0), n - 1);
      int y = WRAPS ? (thread_y() + v + n) % n : min(max(thread_y() + v, 0), n - 1);
      if (u || v) neighbours += in[y * n + x] & 1;
    }
  int i = thread_y() * n + thread();
  out[i] = neighbours == 3 || neighbours == 2 && in[i] & 1;
}

PROGRAM(life, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    const dim3 grid(n / 32, n / 8), block(32, 8);
    measure("wrapped", n, life<true>, grid, block, (unsigned char *)on.random, (unsigned char *)on.out, n);
    measure("clamped", n, life<false>, grid, block, (unsigned char *)on.random, (unsigned char *)on.out, n);
  }
}

__global__ void blur_direct(const float *in, float *out, int n, int width) {
  float sum = 0;
  for (int v = 0; v < width; v++)
    for (int u = 0; u < width; u++) sum += in[min(thread_y() + v, n - 1) * n + min(thread() + u, n - 1)];
  out[thread_y() * n + thread()] = sum / (width * width);
}

__global__ void blur_axis(const float *in, float *out, int n, int width, int step) {
  float sum = 0;
  for (int k = 0; k < width; k++) sum += in[thread_y() * n + thread() + k * step];
  out[thread_y() * n + thread()] = sum / width;
}

PROGRAM(blur, HELD_OUT, EVEN) {
  for (int n : {512, 1536, 4096}) {
    const dim3 grid(n / 16, n / 16), block(16, 16);
    measure("direct", n, blur_direct, grid, block, on.x, on.out, n, 9);
    measure("separable", n, [&] {
      launch(blur_axis, grid, block, on.x, on.out, n, 9, 1);
      launch(blur_axis, grid, block, on.out, on.out + 32 * M, n, 9, n);
    });
  }
}

__global__ void scale_and_shift(const float *in, float *out, float scale, float shift) {
  out[thread()] = fmaxf(in[thread()] * scale + shift, 0);
}

PROGRAM(fusion, TUNING, EVEN) {
  for (int n : {4 * K, 512 * K, 2 * M, 8 * M}) {
    measure("separate", n, [&] {
      launch(scale_and_shift, n / 256, 256, on.x, on.out, 2.0f, 0.0f);
      launch(scale_and_shift, n / 256, 256, on.out, on.out, 1.0f, 0.5f);
    }, 20);
    measure("fused", n, [&] { launch(scale_and_shift, n / 256, 256, on.x, on.out, 2.0f, 0.5f); }, 20);
  }
}

__global__ void butterfly(float2 *values, int span) {
  int low = thread() / span * 2 * span + thread() % span;
  float sine, cosine;
  sincospif(-float(thread() % span) / span, &sine, &cosine);
  float2 a = values[low], b = values[low + span];
  float2 turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
  values[low] = {a.x + turned.x, a.y + turned.y};
  values[low + span] = {a.x - turned.x, a.y - turned.y};
}

PROGRAM(fft, TUNING, EVEN) {
  for (int n : {16 * K, M, 8 * M})
    for (int block : {32, 256})
      measure(block == 32 ? "small_blocks" : "plain", n, [&] {
        for (int span = 1; span < n; span *= 4) launch(butterfly, n / 2 / block, block, (float2 *)on.out, span);
      });
}

__global__ void relax_paths(const float *in, float *out, int n, int via) {
  int i = thread_y() * n + thread();
  out[i] = fminf(in[i], in[thread_y() * n + via] + in[via * n + thread()]);
}

__global__ void relax_rows(const float *in, float *out, int n, int via) {
  for (int x = 0; x < n; x++) out[thread() * n + x] = fminf(in[thread() * n + x], in[thread() * n + via] + in[via * n + x]);
}

PROGRAM(shortest_paths, HELD_OUT, EVEN) {
  for (int n : {128, 512, 1536}) {
    measure("by_element", n, [&] { launch(relax_paths, dim3(n / 32, n / 8), dim3(32, 8), on.x, on.out, n, 7); }, 30);
    measure("by_row", n, [&] { launch(relax_rows, n / 32, 32, on.x, on.out, n, 7); }, 30);
  }
}
