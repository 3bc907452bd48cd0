// Barriers, fences and scopes within one launch.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>

#include "scenario.h"

namespace cg = cooperative_groups;

__global__ void tree_sum(const int *in, int *out, int first_unguarded) {
  __shared__ int partial[128];
  partial[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (int half = 64; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];  // BUG(last_barriers): shared-race
    if (half > first_unguarded) __syncthreads();
  }
  if (threadIdx.x == 0) *out = partial[0];
}
SCENARIO(last_barriers) { tree_sum<<<1, 128>>>(zeros(128), blank(1), broken ? 2 : 0); }

__global__ void neighbouring_bytes(char *out, int step) {
  out[(blockIdx.x * blockDim.x + threadIdx.x) / step] = threadIdx.x;  // BUG(bytes_of_a_word): global-race
}
SCENARIO(bytes_of_a_word) { neighbouring_bytes<<<2, 33>>>(blank<char>(66), 1 + broken); }

__global__ void quarter_warps(int *out, int distance) {
  __shared__ int slots[32];
  slots[threadIdx.x] = threadIdx.x;
  __syncwarp(0xffu << (threadIdx.x & 24));
  out[threadIdx.x] = slots[threadIdx.x ^ distance];  // BUG(partial_warp_sync): shared-race
}
SCENARIO(partial_warp_sync) { quarter_warps<<<1, 32>>>(blank(32), broken ? 8 : 4); }

__global__ void hand_over(int *out, bool arrives_early) {
  __shared__ int slots[32];
  if (threadIdx.x < 32) {
    if (arrives_early) asm volatile("bar.arrive 1, 64;" ::: "memory");
    slots[threadIdx.x] = threadIdx.x;  // BUG(named_barrier): shared-race
    if (!arrives_early) asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else if (threadIdx.x < 64) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x - 32] = slots[threadIdx.x - 32];
  }
}
SCENARIO(named_barrier) { hand_over<<<1, 96>>>(blank(32), broken); }

__global__ void count_in_block_scope(int *counters, int stride) {
  atomicAdd_block(counters + blockIdx.x * stride, 1);  // BUG(narrow_atomic): global-race
}
SCENARIO(narrow_atomic) { count_in_block_scope<<<2, 64>>>(zeros(2), !broken); }

enum Fence { kNone, kBlock, kDevice };
__device__ void fence(Fence kind) {
  if (kind == kBlock) __threadfence_block();
  if (kind == kDevice) __threadfence();
}

// Every thread fences, one takes the ticket, and the last block resets it with a plain store.
__global__ void last_block(int *parts, int *ticket, int *out, Fence before, Fence after) {
  __shared__ bool is_last;
  parts[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // BUG(narrow_fence): global-race
  fence(before);
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(ticket, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  fence(after);
  int sum = 0;
  for (int block = 0; block < gridDim.x; ++block) {
    sum += parts[block * blockDim.x + threadIdx.x];  // BUG(no_acquire): global-race
  }
  out[threadIdx.x] = sum;
  if (threadIdx.x == 0) *ticket = 0;
}
SCENARIO(narrow_fence) { last_block<<<40, 64>>>(zeros(2560), zeros(1), blank(64), broken ? kBlock : kDevice, kDevice); }
SCENARIO(no_acquire) { last_block<<<40, 64>>>(zeros(2560), zeros(1), blank(64), kDevice, broken ? kNone : kDevice); }

__global__ void pass_message(int *message, int *flag, bool releases) {
  cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
  if (blockIdx.x == 0) {
    message[0] = 7;  // BUG(relaxed_flag): global-race
    releases ? ready.store(1, cuda::memory_order_release) : ready.store(1, cuda::memory_order_relaxed);
  } else {
    while (ready.load(cuda::memory_order_acquire) == 0) {}
    message[blockIdx.x] = message[0];
  }
}
SCENARIO(relaxed_flag) { pass_message<<<3, 1>>>(zeros(3), zeros(1), !broken); }

__global__ void lock_in_shared(int *out, Fence kind) {
  __shared__ int lock, total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {}
  fence(kind);
  total += threadIdx.x;  // BUG(shared_lock): shared-race
  fence(kind);
  atomicExch(&lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) *out = total;
}
SCENARIO(shared_lock) { lock_in_shared<<<1, 64>>>(blank(1), broken ? kNone : kBlock); }

__global__ void reverse_grid(int *middle, int *out, bool syncs) {
  cg::grid_group grid = cg::this_grid();
  middle[grid.thread_rank()] = 1;  // BUG(grid_sync): global-race
  if (syncs) grid.sync();
  out[grid.thread_rank()] = middle[grid.size() - 1 - grid.thread_rank()];
}
SCENARIO(grid_sync) {
  int *middle = zeros(8 * 64), *out = blank(8 * 64);
  bool syncs = !broken;
  void *arguments[] = {&middle, &out, &syncs};
  cudaLaunchCooperativeKernel(reinterpret_cast<void *>(reverse_grid), 8, 64, arguments);
}

__global__ void wait_for_lanes(int barrier) {
  if (threadIdx.x < 32) {
    asm volatile("bar.sync 1, 64;");  // BUG(mismatched_barriers): deadlock
  } else {
    asm volatile("bar.sync %0, 64;" ::"r"(barrier));
  }
}
SCENARIO(mismatched_barriers) { wait_for_lanes<<<1, 64>>>(1 + broken); }

__global__ void wait_for_flag(volatile int *flag) {
  while (*flag == 0) {}  // BUG(flag_never_set): deadlock
}
SCENARIO(flag_never_set) {
  int *flag = zeros(1);
  if (!broken) cudaMemset(flag, 1, 1);
  wait_for_flag<<<2, 32>>>(flag);
}

// Every thread loads an element that one of them updates in place, as Triton's kernels do.
__global__ void update_in_place(int *values, int *copies, int copiers) {
  int value;
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(values + threadIdx.x % 32));  // BUG(copy_is_used): global-race
  if (threadIdx.x < 32) values[threadIdx.x] = value + 1;
  if (threadIdx.x < copiers) copies[threadIdx.x] = value;
}
SCENARIO(copy_is_used) { update_in_place<<<1, 128>>>(zeros(32), blank(128), broken ? 64 : 32); }

__global__ void select_neighbour(int *out, int users) {
  __shared__ int slots[64];
  slots[threadIdx.x] = threadIdx.x;
  __syncwarp();
  int next = static_cast<volatile int *>(slots)[(threadIdx.x + 1) % 64];  // BUG(selected_value): shared-race
  out[threadIdx.x] = threadIdx.x % 32 < users ? next : 0;
}
SCENARIO(selected_value) { select_neighbour<<<1, 64>>>(blank(64), 31 + broken); }

// The programming guide's reduction: the volatile results need a fence only where they are written.
__global__ void volatile_results(volatile int *parts, int *ticket, int *out, Fence before) {
  parts[blockIdx.x] = blockIdx.x;
  fence(before);
  if (atomicAdd(ticket, 1) != gridDim.x - 1) return;
  for (int block = 0; block < gridDim.x; ++block) *out += parts[block];  // BUG(volatile_payload): global-race
}
SCENARIO(volatile_payload) { volatile_results<<<4, 1>>>(zeros(4), zeros(1), zeros(1), broken ? kNone : kDevice); }

// The flag and the payload lie in one buffer, and only the flag is polled.
__global__ void mailbox(volatile int *box, int *out, Fence kind) {
  if (blockIdx.x == 0) {
    box[1] = 7;
    fence(kind);
    box[0] = 1;
  } else {
    while (box[0] == 0) {}
    out[blockIdx.x] = box[1] + box[0];  // BUG(payload_beside_flag): global-race
  }
}
SCENARIO(payload_beside_flag) { mailbox<<<3, 1>>>(zeros(2), blank(3), broken ? kNone : kDevice); }

// The programming guide's way to build an atomic starts from a plain load.
__global__ void multiply_atomically(int *product, bool swaps) {
  int old = *product, assumed;
  do {
    assumed = old;
    if (swaps) old = atomicCAS(product, assumed, assumed * 3 + 1);
    if (!swaps) *product = assumed * 3 + 1;  // BUG(update_without_swap): global-race
  } while (old != assumed);
}
SCENARIO(update_without_swap) { multiply_atomically<<<2, 2>>>(zeros(1), !broken); }

// Block 1 comes second, since it waits for a flag that orders nothing.
__global__ void take_turns(int *lock, int *turn, int *total, Fence last_release) {
  while (atomicAdd(turn, 0) != blockIdx.x) {}
  while (atomicCAS(lock, 0, 1) != 0) {}
  atomicAdd(turn, 1);
  __threadfence();
  *total += 1;  // BUG(last_holder_not_fenced): global-race
  fence(blockIdx.x == 1 ? last_release : kDevice);
  atomicExch(lock, 0);
}
SCENARIO(last_holder_not_fenced) { take_turns<<<2, 1>>>(zeros(1), zeros(1), zeros(1), broken ? kBlock : kDevice); }

// A slot that is claimed once is no lock, so the thread that claims it needs no fence before it writes.
__global__ void initialise_once(int *state, int *value, int *out, Fence after) {
  if (atomicCAS(state, 0, 1) == 0) {
    *value = 7;
    __threadfence();
    atomicExch(state, 2);
  }
  while (atomicAdd(state, 0) != 2) {}
  fence(after);
  out[blockIdx.x] = *value;  // BUG(claimed_slot): global-race
}
SCENARIO(claimed_slot) { initialise_once<<<3, 1>>>(zeros(1), zeros(1), blank(3), broken ? kNone : kDevice); }

__global__ void tile_collectives(int *out, bool syncs) {
  __shared__ int sums[2];
  auto tile = cg::tiled_partition<128>(cg::this_thread_block());
  int value = cg::reduce(tile, int(threadIdx.x), cg::plus<int>());
  value += cg::reduce(tile, value, cg::greater<int>());
  value += cg::inclusive_scan(tile, value % 7);
  value += cg::exclusive_scan(tile, value % 5) + tile.any(value > 0);
  value += tile.shfl(value, 40);
  if (tile.thread_rank() == 0) sums[tile.meta_group_rank()] = value;
  if (syncs) tile.sync();
  out[threadIdx.x] = sums[tile.meta_group_rank()];  // BUG(after_tile_collectives): shared-race
}
SCENARIO(after_tile_collectives) { tile_collectives<<<1, 256>>>(blank(256), !broken); }

__global__ void reload(int *values, int *out, bool is_cached) {
  values[threadIdx.x] = __ldg(values + threadIdx.x) + 1;
  __syncthreads();
  int *other = values + 31 - threadIdx.x;
  out[threadIdx.x] = is_cached ? __ldg(other) : *other;  // BUG(stale_load): read-only-load
}
SCENARIO(stale_load) { reload<<<1, 32>>>(zeros(32), blank(32), broken); }
