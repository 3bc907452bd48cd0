// Stamps, and the memory in which a block keeps its shadows. `check/layout.rs` lays out both.
#pragma once

#include "log.cuh"

// Who made an access, at which site, and when.
struct Stamp {
  u64 bits;

  METHOD u64 field(u32 from, u32 to) const { return bits >> from & ((1ull << (to - from)) - 1); }
  // Counts from 1, so that 0 says that there has been no access.
  METHOD u32 site() const { return field(0, SETTING(thread_shift)); }
  METHOD u32 thread() const { return field(SETTING(thread_shift), SETTING(hash_shift)); }
  METHOD u32 hash() const { return field(SETTING(hash_shift), SETTING(time_shift)); }
  METHOD u32 time() const { return field(SETTING(time_shift), SETTING(pending_shift)); }
  METHOD bool is_pending() const { return bits >> SETTING(pending_shift) & 1; }
  METHOD u32 block() const { return bits >> SETTING(pending_shift) >> 1; }
  METHOD u32 warp() const { return thread() / WARP; }

  // In place of its hash and time, an asynchronous access says what has to be waited for.
  METHOD u64 ticket() const { return field(SETTING(hash_shift), SETTING(pending_shift)); }
  static METHOD u64 last_ticket() { return Stamp{~0ull}.ticket(); }
  METHOD Stamp pending(u32 site, u64 new_ticket) const {
    u64 others = bits & ~(last_ticket() << SETTING(hash_shift));
    return {others | (site + 1) | new_ticket << SETTING(hash_shift) | 1ull << SETTING(pending_shift)};
  }
};

// A time is the count of the block's barriers, its epoch, and below that a thread's steps since the last of them.
INLINE u32 last_step() { return (1u << SETTING(step_bits)) - 1; }
INLINE u32 start_of_epoch(u32 time) { return time & ~last_step(); }

// What is known of one warp: a time in the upper half, before which all its accesses are known, and in the lower half
// the lanes whose accesses at that very time are.
using Entry = u64;

// A vector clock, by the warps of one block or by the slots that all the warps of a launch share.
using Clock = volatile Entry[WARP];

// How far a thread or a warp has waited for asynchronous work.
struct alignas(16) Progress {
  // The tickets up to the one in the upper half were done at the time in the lower half.
  volatile u64 latest;
  // Those up to this one were done at some earlier wait.
  volatile u32 before;
};

// A named barrier, an mbarrier, or a flag that is released to one block.
struct Barrier {
  volatile u32 key;
  // Of a named barrier: how many of its phases some thread has passed.
  volatile u32 phase;
  // Bytes of bulk copies since the kernel started.
  volatile u64 expected;
  volatile u64 issued;
  // By the parity of the phase, so that a slow thread does not acquire what a fast one releases for the next.
  Clock near[2];
  Clock far;
  Progress seen[WARP];
};

// A flag that is released to the whole launch, or a cluster's barrier.
struct Flag {
  volatile u64 key;
  Clock far;
};

struct BlockClocks {
  // What the block has acquired from the whole launch.
  Clock far;
  // What its threads have read from flags, and a fence is going to acquire.
  Clock pending_near;
  Clock pending_far;
  // What fences of any scope, and of the device's, have made ready to be released through a flag.
  Clock fenced_near;
  Clock fenced_far;
};

struct alignas(16) BlockState {
  Flag *volatile flags;
  // The slot of each block that has started, from 1.
  volatile u32 *volatile directory;
  char *volatile slots;
  u32 *volatile users;
  volatile u32 block;
  volatile u32 has_near_fence;
  volatile u32 has_far_fence;
  // The start of the latest epoch in which a thread has passed a proxy fence.
  volatile u32 proxy_fenced;

  template <typename T>
  METHOD T *at(u32 offset) {
    return reinterpret_cast<T *>(reinterpret_cast<char *>(this) + offset);
  }
  METHOD BlockClocks &clocks() { return *at<BlockClocks>(SETTING(clocks)); }
  // What a warp knows of the others in its block.
  METHOD Clock &known(u32 warp) { return at<Clock>(SETTING(known))[warp]; }
  METHOD Barrier *barriers() { return at<Barrier>(SETTING(barriers)); }
  METHOD Progress &progress(u32 queue, u32 thread) {
    u32 offset = queue == 0 ? SETTING(copy_progress) : queue == 1 ? SETTING(bulk_progress) : SETTING(product_progress);
    return at<Progress>(offset)[thread];
  }
};

static_assert(sizeof(BlockState) == 48 && sizeof(BlockClocks) == 1280 && sizeof(Barrier) == 1312 && sizeof(Flag) == 264,
              "layout.rs has these sizes");

// The calling thread. Each routine for races starts with these four parameters.
struct Thread {
  u64 launch;
  const Table *table;
  BlockState *state;
  Stamp now;

  METHOD void note(Limit limit) const { note_limit(launch, table, limit); }
};

#define THREAD_PARAMETERS u64 launch, const Table *table, BlockState *state, u64 now
#define CALLING_THREAD Thread{launch, table, state, {now}}

INLINE u32 warps_in_block() { return (SETTING(threads) + WARP - 1) / WARP; }
INLINE u32 blocks_in_cluster() { return SETTING(cluster_x) * SETTING(cluster_y) * SETTING(cluster_z); }

// The number in the grid of the block with this rank in the calling thread's cluster.
INLINE u32 block_of_rank(u32 rank) {
  u32 width = SETTING(cluster_x);
  u32 height = SETTING(cluster_y);
  u32 depth = SETTING(cluster_z);
  u32 x = blockIdx.x / width * width + rank % width;
  u32 y = blockIdx.y / height * height + rank / width % height;
  u32 z = blockIdx.z / depth * depth + rank / width / height % depth;
  return (z * gridDim.y + y) * gridDim.x + x;
}

// Stands for the rank of the calling thread's block.
constexpr u32 OWN_RANK = ~0u;

// Null if that block has not started.
INLINE BlockState *state_of_rank(BlockState *own, u32 rank) {
  if (blocks_in_cluster() == 1 || rank == OWN_RANK) return own;
  u32 slot = own->directory[block_of_rank(rank)];
  return slot == 0 ? nullptr : reinterpret_cast<BlockState *>(own->slots + u64(slot - 1) * SETTING(state_bytes));
}

// Finds the block a slot of global memory for its state. There is one for each block that can be resident. `users`
// counts the live threads in each, and the directory follows it.
ROUTINE BlockState *softwarp_enter(u32 *users, u64 slot_count, char *slots, Flag *flags) {
  u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u32 count = slot_count;
  volatile u32 *directory = users + count;
  auto state_in = [=](u32 slot) { return reinterpret_cast<BlockState *>(slots + u64(slot) * SETTING(state_bytes)); };
  if (thread_number() == 0) {
    u32 slot = block % count;
    for (u32 tries = 0; atomicCAS(&users[slot], 0, SETTING(threads)) != 0; ++tries) {
      // To stop is better than to hang the card.
      if (tries == 1 << 24) __trap();
      slot = slot + 1 == count ? 0 : slot + 1;
    }
    BlockState *state = state_in(slot);
    state->flags = flags;
    state->directory = directory;
    state->slots = slots;
    state->users = &users[slot];
    directory[block] = slot + 1;
  }
  __syncthreads();
  return state_in(directory[block] - 1);
}

ROUTINE void softwarp_leave(BlockState *state) {
  u32 *users = state->users;
  __threadfence();
  atomicSub(users, 1);
}

// Cells start as `no_access`, and the tags of values as all ones.
ROUTINE void softwarp_clear(BlockState *state, u64 no_access) {
  if (thread_number() == 0) {
    state->block = Stamp{no_access}.block();
    state->has_near_fence = 0;
    state->has_far_fence = 0;
    state->proxy_fenced = 0;
  }
  for (u32 at = sizeof(BlockState) + 16 * thread_number(); at < SETTING(state_bytes); at += 16 * SETTING(threads)) {
    u64 value = at >= SETTING(tags) ? ~0ull : at >= SETTING(cells) ? no_access : 0;
    *state->at<ulonglong2>(at) = {value, value};
  }
  __syncthreads();
}
