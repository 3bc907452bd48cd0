// Programs that mostly move data.
#include "../corpus.h"

__global__ void axpy(const float *x, const float *y, float *out, int n) {
  if (thread() < n) out[thread()] = 2 * x[thread()] + y[thread()];
}

__global__ void axpy_vectors(const float4 *x, const float4 *y, float4 *out) {
  float4 a = x[thread()], b = y[thread()];
  out[thread()] = {2 * a.x + b.x, 2 * a.y + b.y, 2 * a.z + b.z, 2 * a.w + b.w};
}

__global__ void axpy_loop(const float *x, const float *y, float *out, int n) {
  for (int i = thread(); i < n; i += threads()) out[i] = 2 * x[i] + y[i];
}

__global__ void axpy_chunks(const float *x, const float *y, float *out, int each) {
  for (int i = thread() * each; i < (thread() + 1) * each; i++) out[i] = 2 * x[i] + y[i];
}

// Loads under conditions, as Triton writes them.
__global__ void axpy_masked(const float *x, const float *y, float *out, int n) {
  const int first = blockIdx.x * 1024 + threadIdx.x;
  float a[8], b[8];
  for (int k = 0; k < 8; k++) a[k] = first + 128 * k < n ? x[first + 128 * k] : 0;
  for (int k = 0; k < 8; k++) b[k] = first + 128 * k < n ? y[first + 128 * k] : 0;
  for (int k = 0; k < 8; k++)
    if (first + 128 * k < n) out[first + 128 * k] = 2 * a[k] + b[k];
}

PROGRAM(axpy, TUNING, EVEN) {
  for (int n : {M, 3 * M, 6 * M, 32 * M}) {
    measure("plain", n, axpy, n / 256, 256, on.x, on.y, on.out, n);
    measure("small_blocks", n, axpy, n / 64, 64, on.x, on.y, on.out, n);
    measure("large_blocks", n, axpy, n / 1024, 1024, on.x, on.y, on.out, n);
    measure("vectors", n, axpy_vectors, n / 1024, 256, (float4 *)on.x, (float4 *)on.y, (float4 *)on.out);
    measure("few_blocks", n, axpy_loop, 128, 256, on.x, on.y, on.out, n);
    measure("chunks", n, axpy_chunks, n / 16 / 256, 256, on.x, on.y, on.out, 16);
    measure("masked", n, axpy_masked, n / 1024, 128, on.x, on.y, on.out, n);
  }
}

template <bool READS_ROWS>
__global__ void transpose(const float *in, float *out, int n) {
  int along = thread_y() * n + thread(), across = thread() * n + thread_y();
  out[READS_ROWS ? across : along] = in[READS_ROWS ? along : across];
}

template <int PADDING>
__global__ void transpose_tiles(const float *in, float *out, int n) {
  __shared__ float tile[32][32 + PADDING];
  int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int k = 0; k < 32; k += 8) tile[threadIdx.y + k][threadIdx.x] = in[(top + threadIdx.y + k) * n + left + threadIdx.x];
  __syncthreads();
  for (int k = 0; k < 32; k += 8) out[(left + threadIdx.y + k) * n + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y + k];
}

PROGRAM(transpose, TUNING, EVEN) {
  for (int n : {1536, 4096, 8000}) {
    measure("reads_rows", n, transpose<true>, dim3(n / 32, n / 8), dim3(32, 8), on.x, on.out, n);
    measure("reads_columns", n, transpose<false>, dim3(n / 32, n / 8), dim3(32, 8), on.x, on.out, n);
    measure("tiles", n, transpose_tiles<0>, dim3(n / 32, n / 32), dim3(32, 8), on.x, on.out, n);
    measure("padded", n, transpose_tiles<1>, dim3(n / 32, n / 32), dim3(32, 8), on.x, on.out, n);
  }
}

struct Particle {
  float position[3], velocity[3], mass, charge;
};

__global__ void drift_structs(const Particle *in, Particle *out) {
  for (int k = 0; k < 3; k++) out[thread()].position[k] = in[thread()].position[k] + 0.1f * in[thread()].velocity[k];
}

__global__ void drift_arrays(const float *in, float *out, int n) {
  for (int k = 0; k < 3; k++) out[k * n + thread()] = in[k * n + thread()] + 0.1f * in[(k + 3) * n + thread()];
}

PROGRAM(particles, HELD_OUT, EVEN) {
  for (int n : {M / 4, 2 * M, 8 * M}) {
    measure("structs", n, drift_structs, n / 256, 256, (Particle *)on.x, (Particle *)on.out);
    measure("arrays", n, drift_arrays, n / 256, 256, on.x, on.out, n);
  }
}

// An index lies within `window` elements of its thread's place in the table.
__global__ void gather(const float *table, const unsigned *indices, float *out, unsigned window, unsigned size) {
  out[thread()] = table[(thread() + (indices[thread()] & window - 1)) & size - 1];
}

PROGRAM(gather, TUNING, EVEN) {
  for (int size : {4 * K, 128 * K, 2 * M, 16 * M, 64 * M}) {
    measure("random", size, gather, 8 * M / 256, 256, on.x, on.random, on.out, size, size);
    measure("near", size, gather, 8 * M / 256, 256, on.x, on.random, on.out, 2048, size);
  }
}

__global__ void load_strided(const float *in, float *out, int stride) { out[thread()] = in[thread() * stride]; }
__global__ void store_strided(const float *in, float *out, int stride) { out[thread() * stride] = in[thread()]; }

PROGRAM(strides, TUNING, EVEN) {
  for (int stride : {2, 8, 16, 32}) {
    measure("loads", stride, load_strided, 2 * M / 256, 256, on.x, on.out, stride);
    measure("stores", stride, store_strided, 2 * M / 256, 256, on.x, on.out, stride);
  }
}

__global__ void embed_by_thread(const float *table, const unsigned *tokens, float *out, int width) {
  const float *row = table + tokens[thread()] % 50000 * width;
  for (int k = 0; k < width; k++) out[thread() * width + k] = row[k];
}

__global__ void embed_by_element(const float *table, const unsigned *tokens, float *out, int width) {
  out[thread()] = table[tokens[thread() / width] % 50000 * width + thread() % width];
}

__global__ void embed_by_warp(const float4 *table, const unsigned *tokens, float4 *out, int width) {
  int token = thread() / 32;
  for (int k = lane(); k < width; k += 32) out[token * width + k] = table[tokens[token] % 50000 * width + k];
}

PROGRAM(embedding, HELD_OUT, EVEN) {
  for (int width : {128, 768}) {
    const int n = 32 * K;
    measure("by_thread", width, embed_by_thread, n / 128, 128, on.x, on.random, on.out, width);
    measure("by_element", width, embed_by_element, n * width / 256, 256, on.x, on.random, on.out, width);
    measure("by_warp", width, embed_by_warp, n / 8, 256, (float4 *)on.x, on.random, (float4 *)on.out, width / 4);
  }
}

__global__ void scatter(const float *in, const unsigned *indices, float *out, unsigned size) {
  out[indices[thread()] & size - 1] = in[thread()];
}

__global__ void scatter_add(const float *in, const unsigned *indices, float *out, unsigned size) {
  atomicAdd(&out[indices[thread()] & size - 1], in[thread()]);
}

PROGRAM(scatter, TUNING, EVEN) {
  for (int size : {4 * K, M, 32 * M}) {
    measure("stores", size, scatter, 4 * M / 256, 256, on.x, on.random, on.out, size);
    measure("sums", size, scatter_add, 4 * M / 256, 256, on.x, on.random, on.out, size);
  }
}

__global__ void gemv_by_thread(const float *a, const float *x, float *out, int n, int row_step, int column_step) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[thread() * row_step + k * column_step] * x[k];
  out[thread()] = sum;
}

__global__ void gemv_by_warp(const float *a, const float *x, float *out, int n) {
  float sum = 0;
  for (int k = lane(); k < n; k += 32) sum += a[thread() / 32 * n + k] * x[k];
  sum = warp_sum(sum);
  if (lane() == 0) out[thread() / 32] = sum;
}

__global__ void gemv_by_block(const float4 *a, const float4 *x, float *out, int n) {
  float sum = 0;
  for (int k = threadIdx.x; k < n; k += blockDim.x) {
    float4 p = a[blockIdx.x * n + k], q = x[k];
    sum += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

PROGRAM(gemv, TUNING, EVEN) {
  for (int n : {1024, 2048, 6144}) {
    measure("by_thread", n, gemv_by_thread, n / 64, 64, on.x, on.y, on.out, n, n, 1);
    measure("column_major", n, gemv_by_thread, n / 64, 64, on.x, on.y, on.out, n, 1, n);
    measure("by_warp", n, gemv_by_warp, n / 4, 128, on.x, on.y, on.out, n);
    measure("by_block", n, gemv_by_block, n, 256, (float4 *)on.x, (float4 *)on.y, on.out, n / 4);
  }
}

__device__ unsigned char brighten(unsigned char value) { return fminf(255, 1.2f * value + 8); }

__global__ void brighten_bytes(const unsigned char *in, unsigned char *out) { out[thread()] = brighten(in[thread()]); }

__global__ void brighten_channels(const unsigned char *in, unsigned char *out) {
  for (int k = 0; k < 4; k++) out[4 * thread() + k] = brighten(in[4 * thread() + k]);
}

__global__ void brighten_pixels(const uchar4 *in, uchar4 *out) {
  uchar4 pixel = in[thread()];
  out[thread()] = {brighten(pixel.x), brighten(pixel.y), brighten(pixel.z), brighten(pixel.w)};
}

PROGRAM(brightness, HELD_OUT, EVEN) {
  for (int n : {2 * M, 16 * M}) {
    measure("bytes", n, brighten_bytes, n / 64, 256, (unsigned char *)on.random, (unsigned char *)on.out);
    measure("channels", n, brighten_channels, n / 256, 256, (unsigned char *)on.random, (unsigned char *)on.out);
    measure("pixels", n, brighten_pixels, n / 256, 256, (uchar4 *)on.random, (uchar4 *)on.out);
  }
}

__global__ void walk(const unsigned *next, unsigned *out, unsigned size, int steps) {
  unsigned place = mix(thread());
  for (int step = 0; step < steps; step++) place = next[place & size - 1] + thread() + step;
  out[thread()] = place;
}

PROGRAM(random_walk, TUNING, EVEN) {
  for (int size : {8 * K, M, 16 * M}) {
    measure("few_long", size, walk, 64, 64, on.random, (unsigned *)on.out, size, 512);
    measure("many_short", size, walk, 1024, 128, on.random, (unsigned *)on.out, size, 16);
  }
}

// Rows have room for `room` entries and hold between a quarter of that and all. Columns lie near the diagonal.
template <int LANES, bool INTERLEAVED>
__global__ void spmv(const float *values, const unsigned *columns, const float *x, float *out, int rows, int room) {
  int row = thread() / LANES, length = room / 4 + columns[row] % (3 * room / 4);
  float sum = 0;
  for (int k = thread() % LANES; k < length; k += LANES) {
    int entry = INTERLEAVED ? k * rows + row : row * room + k;
    sum += values[entry] * x[row + columns[entry] % 16384];
  }
  if (LANES == 32) sum = warp_sum(sum);
  if (thread() % LANES == 0) out[row] = sum;
}

PROGRAM(spmv, TUNING, EVEN) {
  for (int room : {16, 128}) {
    const int rows = 128 * K;
    measure("by_thread", room, spmv<1, false>, rows / 128, 128, on.x, on.random, on.y, on.out, rows, room);
    measure("by_warp", room, spmv<32, false>, rows / 4, 128, on.x, on.random, on.y, on.out, rows, room);
    measure("interleaved", room, spmv<1, true>, rows / 128, 128, on.x, on.random, on.y, on.out, rows, room);
  }
}

// A probe ends at one slot in three.
template <bool LINEAR>
__global__ void probe(const unsigned *table, const unsigned *keys, unsigned *out, unsigned size) {
  unsigned key = keys[thread()], slot = mix(key);
  for (int tries = 0; tries < 12 && table[slot & size - 1] % 3 != 0; tries++) slot += LINEAR ? 1 : key | 1;
  out[thread()] = slot;
}

PROGRAM(hash_table, HELD_OUT, EVEN) {
  for (int size : {16 * K, M, 16 * M}) {
    measure("linear", size, probe<true>, 2 * M / 256, 256, on.random, (unsigned *)on.y, (unsigned *)on.out, size);
    measure("double_hashing", size, probe<false>, 2 * M / 256, 256, on.random, (unsigned *)on.y, (unsigned *)on.out, size);
  }
}
