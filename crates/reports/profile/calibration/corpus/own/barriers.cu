// Barriers in shared memory, and the copies of libcu++ that complete on them.
#include <cooperative_groups.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "../corpus.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

using BlockBarrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int THREADS = 256;

enum Meeting { SYNCTHREADS, EVERY_LANE, ONE_LANE };

// Each round passes values to the next warp.
template <Meeting MEETING>
__global__ void pass_round(const float *in, float *out) {
  __shared__ float values[2][THREADS];
  __shared__ BlockBarrier barrier;
  if (threadIdx.x == 0) init(&barrier, MEETING == ONE_LANE ? THREADS / 32 : THREADS);
  __syncthreads();
  float value = in[thread()];
  for (int round = 0; round < 128; round++) {
    values[round % 2][threadIdx.x] = value;
    if (MEETING == SYNCTHREADS) __syncthreads();
    if (MEETING == EVERY_LANE) barrier.arrive_and_wait();
    if (MEETING == ONE_LANE) {
      __syncwarp();
      if (lane() == 0) static_cast<void>(barrier.arrive());
      barrier.wait_parity(round % 2);
    }
    value = 0.5f * value + values[round % 2][(threadIdx.x + 32) % THREADS];
  }
  out[thread()] = value;
}

PROGRAM(arrivals, TUNING, EVEN) {
  for (int blocks : {132, 4224}) {
    measure("syncthreads", blocks, pass_round<SYNCTHREADS>, blocks, THREADS, on.x, on.out);
    measure("every_lane", blocks, pass_round<EVERY_LANE>, blocks, THREADS, on.x, on.out);
    measure("one_lane", blocks, pass_round<ONE_LANE>, blocks, THREADS, on.x, on.out);
  }
}

enum Completion { ON_BARRIER, IN_GROUPS };

// All blocks read the same, so that the copies count for more than memory. A thread copies every `STRIDE`th piece.
template <typename Piece, Completion COMPLETION, int STRIDE = THREADS>
__global__ void stage_and_sum(const float *in, float *out) {
  constexpr int FLOATS = 8 * THREADS, PIECES = FLOATS * sizeof(float) / sizeof(Piece) / THREADS;
  __shared__ __align__(16) float tile[FLOATS];
  __shared__ BlockBarrier barrier;
  if (threadIdx.x == 0) init(&barrier, THREADS);
  __syncthreads();
  auto pipeline = cuda::make_pipeline();
  const cuda::aligned_size_t<sizeof(Piece)> size(sizeof(Piece));
  float sum = 0;
  for (int stage = 0; stage < 32; stage++) {
    for (int piece = 0; piece < PIECES; piece++) {
      const int index = STRIDE == 1 ? threadIdx.x * PIECES + piece : piece * THREADS + threadIdx.x;
      const Piece *from = reinterpret_cast<const Piece *>(in + stage * FLOATS) + index;
      if (COMPLETION == ON_BARRIER) cuda::memcpy_async(reinterpret_cast<Piece *>(tile) + index, from, size, barrier);
      if (COMPLETION == IN_GROUPS) cuda::memcpy_async(reinterpret_cast<Piece *>(tile) + index, from, size, pipeline);
    }
    if (COMPLETION == ON_BARRIER) {
      barrier.arrive_and_wait();
    } else {
      pipeline.producer_commit();
      cuda::pipeline_consumer_wait_prior<0>(pipeline);
      __syncthreads();
    }
    for (int k = 0; k < 8; k++) sum += tile[k * THREADS + THREADS - 1 - threadIdx.x];
    __syncthreads();
  }
  out[thread()] = sum;
}

PROGRAM(small_copies, TUNING, EVEN) {
  for (int blocks : {132, 2112}) {
    measure("words_barrier", blocks, stage_and_sum<float, ON_BARRIER>, blocks, THREADS, on.x, on.out);
    measure("vectors_barrier", blocks, stage_and_sum<float4, ON_BARRIER>, blocks, THREADS, on.x, on.out);
    measure("words_groups", blocks, stage_and_sum<float, IN_GROUPS>, blocks, THREADS, on.x, on.out);
    measure("strided_groups", blocks, stage_and_sum<float, IN_GROUPS, 1>, blocks, THREADS, on.x, on.out);
    measure("vectors_groups", blocks, stage_and_sum<float4, IN_GROUPS>, blocks, THREADS, on.x, on.out);
  }
}

// The block copies each tile together, and takes the differences of its neighbours.
template <int STAGES, int FLOATS>
__global__ void pipelined_differences(const float *in, float *out, int length) {
  __shared__ __align__(16) float tiles[STAGES][FLOATS];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
  auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  const int count = length / FLOATS, start = blockIdx.x * length;
  for (int done = 0, fetched = 0; done < count; done++) {
    for (; fetched < count && fetched < done + STAGES; fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % STAGES], in + start + fetched * FLOATS, FLOATS * sizeof(float), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    const float *tile = tiles[done % STAGES];
    for (int at = threadIdx.x; at < FLOATS; at += THREADS) out[start + done * FLOATS + at] = tile[at] - tile[at ^ 1];
    pipeline.consumer_release();
  }
}

PROGRAM(block_pipeline, HELD_OUT, EVEN) {
  for (int n : {4 * M, 32 * M}) {
    measure("short_tiles", n, pipelined_differences<1, 256>, 512, THREADS, on.x, on.out, n / 512);
    measure("short_ahead", n, pipelined_differences<4, 256>, 512, THREADS, on.x, on.out, n / 512);
    measure("long_ahead", n, pipelined_differences<4, 2048>, 512, THREADS, on.x, on.out, n / 512);
  }
}
