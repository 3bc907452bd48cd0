// nvcc loads three aligned elements as four. The fourth may be past the end, or another thread's, and is no mistake.

#include <cstdio>

struct __align__(16) Point {
  float x, y, z;
};

__constant__ __align__(16) float weights[3] = {1, 2, 3};

// Seven values, of which the last three are read at once.
__global__ void sum_seven(const float *in, float *out) {
  float4 head = *reinterpret_cast<const float4 *>(in);
  *out = head.x + head.y + head.z + head.w + in[4] * weights[0] + in[5] * weights[1] + in[6] * weights[2];
}

// The same for memory that is only read, where no pragma marks the load.
__global__ void sum_seven_read_only(const float *__restrict__ in, float *__restrict__ out) {
  float4 head = *reinterpret_cast<const float4 *>(in);
  *out += head.x + head.y + head.z + head.w + in[4] + in[5] + in[6];
}

// Seven shorts are read as four words.
__global__ void sum_shorts(float *out) {
  __shared__ __align__(16) short row[7];
  row[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int sum = 0;
  for (short value : row) sum += value;
  if (threadIdx.x == 0) *out += sum;
}

__global__ void beside_a_writer(float *out) {
  __shared__ __align__(16) float row[4];
  if (threadIdx.x < 3) row[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 32) row[3] = 2;
  if (threadIdx.x == 0) *out += row[0] * row[1] + row[2];
  __syncthreads();
  if (threadIdx.x == 0) *out += row[3];
}

__global__ void length(const Point *point, float *out) {
  Point p = *point;  // BUG: misaligned
  *out += p.x + p.y + p.z;
}

int main() {
  float values[7] = {1, 1, 1, 1, 1, 1, 1}, *in, *out, total = 0;
  cudaMalloc(&in, sizeof values);
  cudaMalloc(&out, sizeof total);
  cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice);
  sum_seven<<<1, 1>>>(in, out);
  sum_seven_read_only<<<1, 1>>>(in, out);
  sum_shorts<<<1, 7>>>(out);
  beside_a_writer<<<1, 64>>>(out);
#ifdef FIXED
  length<<<1, 1>>>(reinterpret_cast<Point *>(in), out);
#else
  length<<<1, 1>>>(reinterpret_cast<Point *>(in + 1), out);
#endif
  cudaMemcpy(&total, out, sizeof total, cudaMemcpyDeviceToHost);
  std::puts(total == 45 ? "ok" : "wrong-result");
  cudaFree(in);
  cudaFree(out);
}
