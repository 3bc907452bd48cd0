// The instructions of the tensor cores, and asynchronous copies. Every wait is bounded, so nothing can hang.
#pragma once
#include <cuda.h>
#include <cuda_fp16.h>

__device__ inline unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline void copy_async(unsigned to, const void *from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(__cvta_generic_to_global(from)) : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING>
__device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

template <bool TRANSPOSED = false>
__device__ inline void load_matrices(unsigned (&to)[4], unsigned from) {
#define LOAD(modifier)                                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory")
  if (TRANSPOSED) LOAD(".trans");
  else LOAD("");
#undef LOAD
}

enum Element { F16, TF32, S8 };

// 16 x 8 sums, over 32 bytes of depth.
template <Element ELEMENT>
__device__ inline void multiply(unsigned (&sums)[4], const unsigned (&a)[4], const unsigned *b) {
#define MULTIPLY(form)                                                                             \
  asm volatile("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if (ELEMENT == F16) MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32");
  if (ELEMENT == TF32) MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32");
  if (ELEMENT == S8) MULTIPLY("m16n8k32.row.col.s32.s8.s8.s32");
#undef MULTIPLY
}

// Rows of 128 swizzled bytes, in a tile that starts at a multiple of 1024.
__device__ inline unsigned long long describe(unsigned address) {
  return (address & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

#define SUMS_8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define SUMS_32(i) SUMS_8(i), SUMS_8(i + 8), SUMS_8(i + 16), SUMS_8(i + 24)
#define FIRST_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define FIRST_64 FIRST_32 "," "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define FIRST_128 FIRST_64 "," "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95" \
  "," "%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

// 64 x N sums of a warpgroup, over 16 halves of depth.
template <int N>
__device__ inline void multiply_shared(float (&d)[N / 2], unsigned a, unsigned b) {
#define MULTIPLY(n, operands, ...)                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 " operands ", 1, 1, 1, 0, 0;" \
               : __VA_ARGS__ : "l"(describe(a)), "l"(describe(b)) : "memory")
  if constexpr (N == 64) MULTIPLY(64, "{" FIRST_32 "}, %32, %33", SUMS_32(0));
  if constexpr (N == 128) MULTIPLY(128, "{" FIRST_64 "}, %64, %65", SUMS_32(0), SUMS_32(32));
  if constexpr (N == 256) MULTIPLY(256, "{" FIRST_128 "}, %128, %129", SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
#undef MULTIPLY
}

// Over 64 halves of depth, to the end.
template <int N>
__device__ inline void multiply_stage(float (&sums)[N / 2], unsigned a, unsigned b) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int byte = 0; byte < 128; byte += 32) multiply_shared<N>(sums, a + byte, b + byte);
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (float &sum : sums) asm volatile("" : "+f"(sum));
}

__device__ inline void fence_async() { asm volatile("fence.proxy.async;" ::: "memory"); }

__device__ inline void init_barrier(unsigned barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ inline void expect_bytes(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

__device__ inline void wait_for_phase(unsigned barrier, unsigned parity) {
#pragma unroll 1
  for (int tries = 0; tries < 1 << 20; tries++) {
    unsigned done;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2, 1000; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
    if (done) return;
  }
  __trap();
}

__device__ inline void fetch_box(unsigned to, const CUtensorMap &map, int column, int row, unsigned barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__device__ inline void fetch_bytes(unsigned to, const void *from, unsigned bytes, unsigned barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(to), "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(barrier) : "memory");
}

// Boxes of `box_rows` x 64 halves.
inline CUtensorMap map_boxes(const half *matrix, int rows, int columns, unsigned box_rows) {
  void *encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows)}, strides[] = {columns * sizeof(half)};
  cuuint32_t box[] = {64, box_rows}, steps[] = {1, 1};
  CUtensorMap map;
  ((decltype(&cuTensorMapEncodeTiled))encode)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, (void *)matrix, sizes, strides, box,
                                              steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                              CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}
