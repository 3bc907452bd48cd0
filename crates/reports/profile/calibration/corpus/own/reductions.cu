// Programs that combine many values, with barriers, shuffles and atomic operations.
#include "../corpus.h"

enum Tree { MODULO, STRIDED, SEQUENTIAL };

template <Tree TREE>
__global__ void sum_tree(const float *in, float *out) {
  __shared__ float sums[256];
  const int own = threadIdx.x;
  sums[own] = in[thread()];
  __syncthreads();
  for (int step = 1, half = blockDim.x / 2; half > 0; step *= 2, half /= 2) {
    if (TREE == MODULO && own % (2 * step) == 0) sums[own] += sums[own + step];
    if (TREE == STRIDED && own < half) sums[2 * step * own] += sums[2 * step * own + step];
    if (TREE == SEQUENTIAL && own < half) sums[own] += sums[own + half];
    __syncthreads();
  }
  if (own == 0) out[blockIdx.x] = sums[0];
}

__global__ void sum_serial(const float *in, float *out) {
  __shared__ float values[256];
  values[threadIdx.x] = in[thread()];
  __syncthreads();
  if (threadIdx.x != 0) return;
  float sum = 0;
  for (int k = 0; k < blockDim.x; k++) sum += values[k];
  out[blockIdx.x] = sum;
}

__global__ void sum_warps(const float *in, float *out) {
  float sum = warp_sum(in[thread()]);
  if (lane() == 0) atomicAdd(out, sum);
}

__global__ void sum_loop(const float *in, float *out, int n) {
  float sum = 0;
  for (int i = thread(); i < n; i += threads()) sum += in[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(out, sum);
}

PROGRAM(sum, TUNING, EVEN) {
  for (int n : {2 * M, 32 * M}) {
    measure("modulo", n, sum_tree<MODULO>, n / 256, 256, on.x, on.out);
    measure("strided", n, sum_tree<STRIDED>, n / 256, 256, on.x, on.out);
    measure("sequential", n, sum_tree<SEQUENTIAL>, n / 256, 256, on.x, on.out);
    measure("serial", n, sum_serial, n / 256, 256, on.x, on.out);
    measure("warps", n, sum_warps, n / 256, 256, on.x, on.out);
    measure("loop", n, sum_loop, 1024, 256, on.x, on.out, n);
  }
}

__global__ void count_global(const unsigned *in, unsigned *counts, unsigned bins) {
  atomicAdd(&counts[in[thread()] & bins - 1], 1);
}

template <typename T, bool WEIGHTED>
__global__ void count_shared(const unsigned *in, T *counts, unsigned bins, int n) {
  __shared__ T own[4096];
  for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = thread(); i < n; i += threads()) atomicAdd(&own[in[i] & bins - 1], WEIGHTED ? T(in[i] >> 28) : T(1));
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) atomicAdd(&counts[bin], own[bin]);
}

PROGRAM(histogram, TUNING, EVEN) {
  for (int bins : {8, 256, 4096}) {
    const int n = 8 * M;
    measure("global", bins, count_global, n / 256, 256, on.random, (unsigned *)on.out, bins);
    measure("shared", bins, count_shared<unsigned, false>, 512, 256, on.random, (unsigned *)on.out, bins, n);
    measure("weighted", bins, count_shared<unsigned, true>, 512, 256, on.random, (unsigned *)on.out, bins, n);
    measure("floats", bins, count_shared<float, true>, 512, 256, on.random, on.out, bins, n);
  }
}

// A row belongs to a thread, a warp, or a block of 256.
template <int LANES>
__global__ void rms_norm(const float *in, const float *weights, float *out, int width) {
  const int start = thread() / LANES * width;
  float sum = 0;
  for (int k = thread() % LANES; k < width; k += LANES) sum += in[start + k] * in[start + k];
  sum = LANES == 1 ? sum : LANES == 32 ? warp_sum(sum) : block_sum(sum);
  const float scale = rsqrtf(sum / width + 1e-5f);
  for (int k = thread() % LANES; k < width; k += LANES) out[start + k] = in[start + k] * scale * weights[k];
}

PROGRAM(rms_norm, HELD_OUT, EVEN) {
  for (int width : {256, 1024, 4096}) {
    const int rows = 8 * K;
    measure("by_thread", width, rms_norm<1>, rows / 32, 32, on.x, on.y, on.out, width);
    measure("by_warp", width, rms_norm<32>, rows / 8, 256, on.x, on.y, on.out, width);
    measure("by_block", width, rms_norm<256>, rows, 256, on.x, on.y, on.out, width);
  }
}

__global__ void softmax_three_passes(const float *in, float *out, int width) {
  const int start = thread() / 32 * width;
  float top = 0, sum = 0;
  for (int k = lane(); k < width; k += 32) top = fmaxf(top, in[start + k]);
  top = warp_max(top);
  for (int k = lane(); k < width; k += 32) sum += expf(in[start + k] - top);
  sum = warp_sum(sum);
  for (int k = lane(); k < width; k += 32) out[start + k] = expf(in[start + k] - top) / sum;
}

__global__ void softmax_in_place(const float *in, float *out, int width) {
  const int start = blockIdx.x * width;
  float sum = 0;
  for (int k = threadIdx.x; k < width; k += blockDim.x) sum += out[start + k] = expf(in[start + k]);
  sum = block_sum(sum);
  for (int k = threadIdx.x; k < width; k += blockDim.x) out[start + k] /= sum;
}

__global__ void softmax_in_shared(const float *in, float *out, int width) {
  extern __shared__ float row[];
  const int start = blockIdx.x * width;
  float sum = 0;
  for (int k = threadIdx.x; k < width; k += blockDim.x) sum += row[k] = __expf(in[start + k]);
  const float scale = 1 / block_sum(sum);
  for (int k = threadIdx.x; k < width; k += blockDim.x) out[start + k] = row[k] * scale;
}

PROGRAM(softmax, TUNING, EVEN) {
  for (int width : {256, 1024, 6144}) {
    const int rows = 8 * K;
    measure("three_passes", width, softmax_three_passes, rows / 4, 128, on.x, on.out, width);
    measure("in_place", width, softmax_in_place, rows, 256, on.x, on.out, width);
    measure("in_shared", width, [&] { launch_with(4 * width, softmax_in_shared, rows, 256, on.x, on.out, width); });
  }
}

__global__ void scan_doubling(const float *in, float *out) {
  __shared__ float sums[1024];
  sums[threadIdx.x] = in[thread()];
  for (int step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    float before = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
    __syncthreads();
    sums[threadIdx.x] += before;
  }
  out[thread()] = sums[threadIdx.x];
}

__global__ void scan_tree(const float *in, float *out) {
  __shared__ float sums[1024];
  for (int k = threadIdx.x; k < 1024; k += 512) sums[k] = in[blockIdx.x * 1024 + k];
  for (int step = 1; step <= blockDim.x; step *= 2) {
    __syncthreads();
    int place = 2 * step * (threadIdx.x + 1) - 1;
    if (place < 1024) sums[place] += sums[place - step];
  }
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    int place = 2 * step * (threadIdx.x + 1) - 1;
    if (place + step < 1024) sums[place + step] += sums[place];
  }
  __syncthreads();
  for (int k = threadIdx.x; k < 1024; k += 512) out[blockIdx.x * 1024 + k] = sums[k];
}

__global__ void scan_shuffles(const float4 *in, float4 *out) {
  __shared__ float totals[8];
  float4 own = in[thread()];
  float sum = own.w += own.z += own.y += own.x;
  for (int step = 1; step < 32; step *= 2) {
    float before = __shfl_up_sync(~0u, sum, step);
    if (lane() >= step) sum += before;
  }
  if (lane() == 31) totals[threadIdx.x / 32] = sum;
  __syncthreads();
  sum -= own.w;
  for (int warp = 0; warp < threadIdx.x / 32; warp++) sum += totals[warp];
  out[thread()] = {own.x + sum, own.y + sum, own.z + sum, own.w + sum};
}

PROGRAM(scan, TUNING, EVEN) {
  for (int n : {2 * M, 16 * M}) {
    measure("doubling", n, scan_doubling, n / 1024, 1024, on.x, on.out);
    measure("tree", n, scan_tree, n / 1024, 512, on.x, on.out);
    measure("shuffles", n, scan_shuffles, n / 1024, 256, (float4 *)on.x, (float4 *)on.out);
  }
}

__global__ void columns_by_thread(const float *in, float *out, int n) {
  float sum = 0;
  for (int row = 0; row < n; row++) sum += in[row * n + thread()];
  out[thread()] = sum;
}

__global__ void columns_by_block(const float *in, float *out, int n) {
  float sum = 0;
  for (int row = threadIdx.x; row < n; row += blockDim.x) sum += in[row * n + blockIdx.x];
  sum = block_sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__global__ void columns_by_slab(const float *in, float *out, int n) {
  float sum = 0;
  for (int row = 0; row < 32; row++) sum += in[(blockIdx.y * 32 + row) * n + thread()];
  atomicAdd(&out[thread()], sum);
}

PROGRAM(column_sums, HELD_OUT, EVEN) {
  for (int n : {1280, 5120}) {
    measure("by_thread", n, columns_by_thread, n / 128, 128, on.x, on.out, n);
    measure("by_block", n, columns_by_block, n, 256, on.x, on.out, n);
    measure("by_slab", n, columns_by_slab, dim3(n / 128, n / 32), 128, on.x, on.out, n);
  }
}

template <bool BY_BLOCK>
__global__ void compact(const float *in, float *out, unsigned *count, unsigned room) {
  __shared__ unsigned own, start;
  const float value = in[thread()];
  if (!BY_BLOCK) {
    if (value < 0.25f) out[atomicAdd(count, 1) & room - 1] = value;
    return;
  }
  if (threadIdx.x == 0) own = 0;
  __syncthreads();
  unsigned place = value < 0.25f ? atomicAdd(&own, 1) : 0;
  __syncthreads();
  if (threadIdx.x == 0) start = atomicAdd(count, own);
  __syncthreads();
  if (value < 0.25f) out[start + place & room - 1] = value;
}

PROGRAM(compaction, TUNING, EVEN) {
  for (int n : {2 * M, 16 * M}) {
    measure("by_thread", n, compact<false>, n / 256, 256, on.x, on.out, (unsigned *)on.out + 32 * M, n / 4);
    measure("by_block", n, compact<true>, n / 256, 256, on.x, on.out, (unsigned *)on.out + 32 * M, n / 4);
  }
}

// Each block sorts 512 numbers.
__global__ void sort_bitonic(const float *in, float *out) {
  __shared__ float keys[512];
  keys[threadIdx.x] = in[thread()];
  for (int size = 2; size <= blockDim.x; size *= 2)
    for (int step = size / 2; step > 0; step /= 2) {
      __syncthreads();
      int own = threadIdx.x, other = own ^ step;
      if (other > own && (keys[own] > keys[other]) == ((own & size) == 0)) {
        float key = keys[own];
        keys[own] = keys[other];
        keys[other] = key;
      }
    }
  __syncthreads();
  out[thread()] = keys[threadIdx.x];
}

__global__ void sort_by_rank(const float *in, float *out) {
  __shared__ float keys[512];
  float own = keys[threadIdx.x] = in[thread()];
  __syncthreads();
  int rank = 0;
  for (int k = 0; k < blockDim.x; k++) rank += keys[k] < own;
  out[blockIdx.x * 512 + rank] = own;
}

PROGRAM(block_sort, TUNING, EVEN) {
  for (int n : {32 * K, 2 * M}) {
    measure("bitonic", n, sort_bitonic, n / 512, 512, on.x, on.out);
    measure("by_rank", n, sort_by_rank, n / 512, 512, on.x, on.out);
  }
}

// The nearest of 32 centres in 16 dimensions.
template <bool STAGED>
__global__ void nearest_centre(const float *points, const float *centres, int *out, int point_step, int axis_step, int count) {
  __shared__ float staged[32 * 16];
  float own[16];
  if (STAGED) {
    for (int k = threadIdx.x; k < 32 * 16; k += blockDim.x) staged[k] = centres[k];
    for (int k = 0; k < 16; k++) own[k] = points[thread() * point_step + k * axis_step];
    __syncthreads();
  }
  float least = 1e30f;
  for (int centre = 0; centre < count; centre++) {
    float sum = 0;
    for (int k = 0; k < 16; k++) {
      float apart = STAGED ? own[k] - staged[centre * 16 + k] : points[thread() * point_step + k * axis_step] - centres[centre * 16 + k];
      sum += apart * apart;
    }
    if (sum < least) least = sum, out[thread()] = centre;
  }
}

PROGRAM(kmeans, HELD_OUT, EVEN) {
  for (int n : {64 * K, M}) {
    measure("rows", n, nearest_centre<false>, n / 128, 128, on.x, on.y, (int *)on.out, 16, 1, 32);
    measure("columns", n, nearest_centre<false>, n / 128, 128, on.x, on.y, (int *)on.out, 1, n, 32);
    measure("staged", n, nearest_centre<true>, n / 128, 128, on.x, on.y, (int *)on.out, 1, n, 32);
  }
}
