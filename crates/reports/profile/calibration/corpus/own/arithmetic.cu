// Programs that mostly compute.
#include "../corpus.h"

template <typename T>
__global__ void mandelbrot(int *out, int n, int limit) {
  const T real = T(3) * thread() / n - 2, imaginary = T(3) * thread_y() / n - T(1.5);
  T x = 0, y = 0;
  int steps = 0;
  for (; steps < limit && x * x + y * y < 4; steps++) {
    T next = x * x - y * y + real;
    y = 2 * x * y + imaginary;
    x = next;
  }
  out[thread_y() * n + thread()] = steps;
}

PROGRAM(mandelbrot, TUNING, UNEVEN) {
  for (int n : {512, 3072}) {
    measure("floats", n, mandelbrot<float>, dim3(n / 16, n / 8), dim3(16, 8), (int *)on.out, n, 256);
    measure("doubles", n, mandelbrot<double>, dim3(n / 16, n / 8), dim3(16, 8), (int *)on.out, n, 256);
  }
}

template <bool TILED, bool EXACT>
__global__ void attract(const float4 *bodies, float4 *out, int sources) {
  __shared__ float4 tile[128];
  const float4 own = bodies[thread()];
  float4 sum = {};
  for (int start = 0; start < sources; start += 128) {
    if (TILED) {
      __syncthreads();
      tile[threadIdx.x] = bodies[start + threadIdx.x];
      __syncthreads();
    }
#pragma unroll 4
    for (int k = 0; k < 128; k++) {
      float4 other = TILED ? tile[k] : bodies[start + k];
      float x = other.x - own.x, y = other.y - own.y, z = other.z - own.z, square = x * x + y * y + z * z + 1e-3f;
      float inverse = EXACT ? 1 / sqrtf(square) : rsqrtf(square), pull = other.w * inverse * inverse * inverse;
      sum.x += x * pull, sum.y += y * pull, sum.z += z * pull;
    }
  }
  out[thread()] = sum;
}

PROGRAM(nbody, TUNING, EVEN) {
  for (int n : {4 * K, 40 * K, 512 * K}) {
    measure("global", n, attract<false, false>, n / 128, 128, (float4 *)on.x, (float4 *)on.out, 512);
    measure("tiled", n, attract<true, false>, n / 128, 128, (float4 *)on.x, (float4 *)on.out, 512);
    measure("exact", n, attract<true, true>, n / 128, 128, (float4 *)on.x, (float4 *)on.out, 512);
  }
}

template <typename T>
__global__ void price_options(const float *prices, const float *years, float *out) {
  const T price = 50 + 100 * prices[thread()], time = 0.1f + years[thread()];
  T sum = 0;
#pragma unroll 1
  for (int strike = 80; strike < 120; strike += 5) {
    T spread = T(0.3) * sqrt(time), d = (log(price / strike) + T(0.065) * time) / spread;
    sum += price * erfc(-d * T(0.70710678)) - strike * exp(T(-0.02) * time) * erfc((spread - d) * T(0.70710678));
  }
  out[thread()] = sum / 2;
}

PROGRAM(options, HELD_OUT, EVEN) {
  for (int n : {16 * K, 512 * K, 4 * M}) {
    measure("floats", n, price_options<float>, n / 128, 128, on.x, on.y, on.out);
    measure("doubles", n, price_options<double>, n / 128, 128, on.x, on.y, on.out);
  }
}

template <typename T, int CHAINS>
__global__ void iterate(const float *in, float *out, int rounds) {
  T x[CHAINS];
  for (int k = 0; k < CHAINS; k++) x[k] = in[k * threads() + thread()];
  for (int round = 0; round < rounds; round++)
    for (int k = 0; k < CHAINS; k++) x[k] = T(3.7) * x[k] * (1 - x[k]);
  for (int k = 0; k < CHAINS; k++) out[k * threads() + thread()] = x[k];
}

PROGRAM(logistic, TUNING, EVEN) {
  for (int n : {16 * K, 64 * K, M}) {
    measure("one_chain", n, iterate<float, 1>, n / 128, 128, on.x, on.out, 2048);
    measure("four_chains", n, iterate<float, 4>, n / 256, 64, on.x, on.out, 2048);
    measure("doubles", n, iterate<double, 1>, n / 128, 128, on.x, on.out, 2048);
  }
}

enum Generator { XORSHIFT, WIDE_PRODUCT, REMAINDER, ROTATIONS };

template <Generator GENERATOR>
__global__ void generate(unsigned *out, int rounds, unsigned modulus) {
  unsigned x = thread() + 1, y = 7, z = 11;
  unsigned long long wide = x;
  for (int round = 0; round < rounds; round++) {
    if (GENERATOR == XORSHIFT) x ^= x << 13, x ^= x >> 17, x ^= x << 5;
    if (GENERATOR == WIDE_PRODUCT) wide = (wide ^ wide >> 31) * 0xbf58476d1ce4e5b9ull + round;
    if (GENERATOR == REMAINDER) x = (x * 16807 + round) % modulus;
    if (GENERATOR == ROTATIONS) x += y + round, z ^= x, z = z << 7 | z >> 25, y += (x & z) | (~x & y);
  }
  out[thread()] = x + y + z + (wide >> 32);
}

PROGRAM(generators, TUNING, EVEN) {
  for (int n : {8 * K, M}) {
    measure("xorshift", n, generate<XORSHIFT>, n / 128, 128, (unsigned *)on.out, 512, 0);
    measure("wide_product", n, generate<WIDE_PRODUCT>, n / 128, 128, (unsigned *)on.out, 512, 0);
    measure("remainder", n, generate<REMAINDER>, n / 128, 128, (unsigned *)on.out, 512, 1000003);
    measure("rotations", n, generate<ROTATIONS>, n / 128, 128, (unsigned *)on.out, 512, 0);
  }
}

template <bool FAST>
__global__ void simulate_prices(float *out, int steps) {
  unsigned state = thread();
  float price = 100;
  for (int step = 0; step < steps; step++) {
    float u = ((state = mix(state + 1)) >> 8) / 16777216.0f + 1e-7f, v = ((state = mix(state + 1)) >> 8) * 3.745e-7f;
    float normal = FAST ? sqrtf(-2 * __logf(u)) * __cosf(v) : sqrtf(-2 * logf(u)) * cosf(v);
    price *= FAST ? __expf(0.02f * normal) : expf(0.02f * normal);
  }
  out[thread()] = fmaxf(price - 100, 0);
}

PROGRAM(monte_carlo, HELD_OUT, EVEN) {
  for (int n : {8 * K, 128 * K, M}) {
    measure("accurate", n, simulate_prices<false>, n / 128, 128, on.out, 64);
    measure("fast", n, simulate_prices<true>, n / 128, 128, on.out, 64);
  }
}

enum Precision { INTRINSIC, SINGLE, DOUBLE };

template <Precision PRECISION>
__global__ void fourier_series(const float *in, float *out, int terms) {
  float x = in[thread()], sum = 0;
  for (int k = 1; k <= terms; k++) {
    if (PRECISION == INTRINSIC) sum += __fdividef(__sinf(k * x), k);
    if (PRECISION == SINGLE) sum += sinf(k * x) / k;
    if (PRECISION == DOUBLE) sum += sin(1.0 * k * x) / k;
  }
  out[thread()] = sum;
}

PROGRAM(fourier, TUNING, EVEN) {
  for (int n : {16 * K, M}) {
    measure("intrinsic", n, fourier_series<INTRINSIC>, n / 128, 128, on.x, on.out, 96);
    measure("floats", n, fourier_series<SINGLE>, n / 128, 128, on.x, on.out, 96);
    measure("doubles", n, fourier_series<DOUBLE>, n / 128, 128, on.x, on.out, 96);
  }
}

// Threads take one of four paths, chosen by their lane or by their warp.
__global__ void four_paths(const float *in, float *out, int shift, int rounds) {
  float x = in[thread()];
  const int path = threadIdx.x >> shift & 3;
  if (path == 0)
    for (int k = 0; k < rounds; k++) x = x * x * 0.5f + 0.1f;
  else if (path == 1)
    for (int k = 0; k < rounds; k++) x = fabsf(x - 0.3f) * 1.5f;
  else if (path == 2)
    for (int k = 0; k < rounds; k++) x = fminf(x * 1.1f, 0.9f);
  else
    for (int k = 0; k < rounds; k++) x = __expf(-x);
  out[thread()] = x;
}

__global__ void euclid(const unsigned *in, unsigned *out) {
  unsigned a = in[2 * thread()], b = in[2 * thread() + 1];
  while (b != 0) {
    unsigned rest = a % b;
    a = b, b = rest;
  }
  out[thread()] = a;
}

PROGRAM(divergence, TUNING, EVEN) {
  for (int n : {128 * K, 2 * M}) {
    measure("by_lane", n, four_paths, n / 256, 256, on.x, on.out, 0, 200);
    measure("by_warp", n, four_paths, n / 256, 256, on.x, on.out, 5, 200);
    measure("euclid", 2 * n, euclid, 2 * n / 256, 256, on.random, (unsigned *)on.out);
  }
}

template <bool STAGED>
__global__ void trace_rays(const float4 *spheres, float *out, int n, int count) {
  __shared__ float4 staged[128];
  if (STAGED) {
    staged[threadIdx.y * 16 + threadIdx.x] = spheres[threadIdx.y * 16 + threadIdx.x];
    __syncthreads();
  }
  float x = float(thread()) / n, y = float(thread_y()) / n, nearest = -1, shade = 0;
  for (int k = 0; k < count; k++) {
    float4 sphere = STAGED ? staged[k] : spheres[k];
    float radius = 0.2f * sphere.w, rest = radius * radius - (x - sphere.x) * (x - sphere.x) - (y - sphere.y) * (y - sphere.y);
    if (rest > 0 && sphere.z + sqrtf(rest) > nearest) nearest = sphere.z + sqrtf(rest), shade = sqrtf(rest) / radius;
  }
  out[thread_y() * n + thread()] = shade;
}

PROGRAM(rays, HELD_OUT, UNEVEN) {
  for (int n : {512, 2048}) {
    measure("global", n, trace_rays<false>, dim3(n / 16, n / 8), dim3(16, 8), (float4 *)on.x, on.out, n, 128);
    measure("staged", n, trace_rays<true>, dim3(n / 16, n / 8), dim3(16, 8), (float4 *)on.x, on.out, n, 128);
  }
}

// The median of 16 numbers, sorted in local memory or in registers.
template <bool NETWORK>
__global__ void median(const float *in, float *out, int count) {
  float values[16];
  for (int k = 0; k < 16; k++) values[k] = in[thread() + 64 * k];
  if (NETWORK) {
#pragma unroll
    for (int round = 0; round < 16; round++)
#pragma unroll
      for (int k = round % 2; k < 15; k += 2) {
        float low = fminf(values[k], values[k + 1]);
        values[k + 1] = fmaxf(values[k], values[k + 1]);
        values[k] = low;
      }
  } else {
    for (int k = 1; k < count; k++) {
      float value = values[k];
      int place = k;
      for (; place > 0 && values[place - 1] > value; place--) values[place] = values[place - 1];
      values[place] = value;
    }
  }
  out[thread()] = values[8];
}

PROGRAM(median, TUNING, EVEN) {
  for (int n : {128 * K, 4 * M}) {
    measure("insertion", n, median<false>, n / 128, 128, on.x, on.out, 16);
    measure("network", n, median<true>, n / 128, 128, on.x, on.out, 16);
  }
}

__device__ float gelu(float x) { return 0.5f * x * (1 + tanhf(0.7978846f * (x + 0.044715f * x * x * x))); }

__global__ void gelu_halves(const half *in, half *out) { out[thread()] = gelu(in[thread()]); }

__global__ void gelu_vectors(const uint4 *in, uint4 *out) {
  uint4 packed = in[thread()];
  half2 *pairs = (half2 *)&packed;
  for (int k = 0; k < 4; k++) pairs[k] = __floats2half2_rn(gelu(__low2float(pairs[k])), gelu(__high2float(pairs[k])));
  out[thread()] = packed;
}

PROGRAM(gelu, TUNING, EVEN) {
  for (int n : {4 * M, 32 * M}) {
    measure("halves", n, gelu_halves, n / 256, 256, on.halves, (half *)on.out);
    measure("vectors", n, gelu_vectors, n / 8 / 256, 256, (uint4 *)on.halves, (uint4 *)on.out);
  }
}

// A checksum of 64 words for each thread, a bit or a byte at a time.
template <bool TABLE>
__global__ void checksum(const unsigned *in, unsigned *out, int words) {
  __shared__ unsigned table[256];
  if (TABLE) {
    table[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
  }
  unsigned sum = ~0u;
  for (int word = 0; word < words; word++) {
    sum ^= in[word * threads() + thread()];
    for (int k = 0; k < (TABLE ? 4 : 32); k++) sum = TABLE ? table[sum & 255] ^ sum >> 8 : sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
  }
  out[thread()] = sum;
}

PROGRAM(checksum, HELD_OUT, EVEN) {
  for (int n : {16 * K, 256 * K}) {
    measure("bits", n, checksum<false>, n / 256, 256, on.random, (unsigned *)on.out, 64);
    measure("table", n, checksum<true>, n / 256, 256, on.random, (unsigned *)on.out, 64);
  }
}
