// flags: -gencode=arch=compute_90a,code=compute_90a
// The instructions of the tensor cores, with counts that can be worked out by hand.

// Each lane's row lies in the same four banks. Eight rows make a tile.
__global__ void tiles(unsigned *out) {
  __shared__ __align__(128) unsigned rows[32][32];
  const unsigned row = __cvta_generic_to_shared(rows[threadIdx.x]);
  unsigned a = threadIdx.x, b, c, d;
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(row), "r"(a) : "memory"); // COUNTS: shared_store_requests=1 shared_store_bytes=128 shared_store_wavefronts=8
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row)); // COUNTS: shared_load_requests=1 shared_load_bytes=512 shared_load_wavefronts=32 shared_load_bank_conflicts=28
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "l"(rows[0] + 4 * threadIdx.x)); // COUNTS: shared_load_bytes=256 shared_load_wavefronts=2 shared_load_bank_conflicts=0
  out[threadIdx.x] = a + b + c + d;
}

#define EIGHT(r) r "0," r "1," r "2," r "3," r "4," r "5," r "6," r "7"
#define SUMS EIGHT("d1") "," EIGHT("d2") "," EIGHT("d3") "," EIGHT("d4") "," EIGHT("d5") "," EIGHT("d6") "," EIGHT("d7") "," EIGHT("d8")

// The widest product: 2 x 64 x 256 x 16 operations.
__global__ void widest(unsigned *out) {
  __shared__ __align__(1024) unsigned tile[8192];
  for (int i = threadIdx.x; i < 8192; i += 128) tile[i] = 0;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const unsigned long long descriptor = __cvta_generic_to_shared(tile) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
  asm volatile(".reg .b32 d<90>; wgmma.fence.sync.aligned;");
  asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f16.f16.f16 {" SUMS "}, %0, %0, 0, 1, 1, 0, 0;" ::"l"(descriptor)); // COUNTS: tensor_flops=524288
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; mov.b32 %0, d10;" : "=r"(out[threadIdx.x]));
}

int main() {
  unsigned *out;
  cudaMalloc(&out, 512);
  tiles<<<1, 32>>>(out);
  widest<<<1, 128>>>(out);
  return cudaDeviceSynchronize() || cudaFree(out);
}
