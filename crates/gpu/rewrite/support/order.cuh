// Happens-before through named barriers, mbarriers, clusters and fences. `check/order.rs` describes it.
#pragma once

#include "state.cuh"

constexpr u32 TICKET_BYTES = 16;
constexpr u32 MAX_BARRIERS = 64;

// The keys of barriers. An mbarrier's is its offset in shared memory, plus one.
constexpr u32 NAMED_BARRIER = 1u << 30;
constexpr u32 BLOCK_FLAG = 1u << 31;

// A flag's address is an offset in shared memory if it is below this.
constexpr u64 SHARED_OFFSETS = 1 << 24;

INLINE u32 time_of(Entry entry) { return entry >> 32; }

INLINE Entry joined(Entry a, Entry b) { return time_of(a) == time_of(b) ? a | b : max(a, b); }

ROUTINE void softwarp_raise(volatile Entry *target, Entry entry) {
  for (Entry known = *target; joined(known, entry) != known;) {
    Entry found = atomicCAS(const_cast<Entry *>(target), known, joined(known, entry));
    known = found == known ? joined(known, entry) : found;
  }
}

INLINE void raise(volatile Entry &target, Entry entry) {
  if (entry != 0) softwarp_raise(&target, entry);
}

// Some lanes share out the entries of a clock. One that is alone, as a producer is, would wait three times for each, so
// it takes several at once.
template <typename Source>
INLINE void raise_each(u32 lanes, Clock &target, u32 count, Source source) {
  constexpr u32 BATCH = 4;
  u32 stride = __popc(lanes);
#pragma unroll 1
  for (u32 first = __popc(lanes & lanes_below()); first < count; first += BATCH * stride) {
    Entry known[BATCH], wanted[BATCH], found[BATCH];
    // Past the end, an entry is taken twice.
    auto place = [&](u32 turn) { return first + turn * stride < count ? first + turn * stride : first; };
#pragma unroll
    for (u32 turn = 0; turn < BATCH; ++turn) {
      known[turn] = target[place(turn)];
      wanted[turn] = source(place(turn));
    }
#pragma unroll
    for (u32 turn = 0; turn < BATCH; ++turn) {
      wanted[turn] = first + turn * stride < count ? joined(known[turn], wanted[turn]) : known[turn];
      found[turn] = known[turn];
      if (wanted[turn] != known[turn]) found[turn] = atomicCAS(const_cast<Entry *>(&target[place(turn)]), known[turn], wanted[turn]);
    }
#pragma unroll
    for (u32 turn = 0; turn < BATCH; ++turn) {
      if (found[turn] != known[turn]) softwarp_raise(&target[place(turn)], wanted[turn]);
    }
  }
  __syncwarp(lanes);
}

ROUTINE void softwarp_merge(u32 lanes, Clock *target, const Clock *source, u32 count) {
  raise_each(lanes, *target, count, [=](u32 index) { return (*source)[index]; });
}

INLINE u32 far_slot(u32 block, u32 warp) { return (block * warps_in_block() + warp) % WARP; }

// The lanes that do the same to the same object at once. They share out the work on its clocks.
struct Team {
  const Thread &me;
  u32 lanes;
  Entry own;

  METHOD Team(const Thread &me, u64 object) : me(me), lanes(__match_any_sync(__activemask(), object)) {
    u32 latest = __reduce_max_sync(lanes, me.now.time());
    own = u64(latest) << 32 | (__ballot_sync(lanes, me.now.time() == latest) & lanes);
  }

  METHOD bool is_leader() const { return (lanes & lanes_below()) == 0; }

  template <typename Work>
  METHOD void for_each(u32 count, Work work) const {
#pragma unroll 1
    for (u32 index = __popc(lanes & lanes_below()); index < count; index += __popc(lanes)) work(index);
    __syncwarp(lanes);
  }

  // What the team knows of a warp of its block.
  METHOD Entry view(u32 warp) const {
    Entry at_least = warp == me.now.warp() ? own : u64(start_of_epoch(time_of(own))) << 32;
    return joined(me.state->known(me.now.warp())[warp], at_least);
  }

  // The same, as far as a fence has covered it.
  METHOD Entry view(u32 warp, const Clock &fenced) const {
    Entry known = view(warp);
    Entry limit = fenced[warp];
    return time_of(known) < time_of(limit) ? known : limit;
  }

  METHOD void merge(Clock &target, const Clock &source, u32 count) const { softwarp_merge(lanes, &target, &source, count); }

  METHOD void release_near(Clock &target) const {
    raise_each(lanes, target, warps_in_block(), [&](u32 warp) { return view(warp); });
  }

  METHOD void release_far(Clock &target) const {
    for_each(warps_in_block(), [&](u32 warp) { raise(target[far_slot(me.now.block(), warp)], view(warp)); });
    merge(target, me.state->clocks().far, WARP);
  }

  METHOD void acquire_near(const Clock &source) const { merge(me.state->known(me.now.warp()), source, warps_in_block()); }
};

// The place of a barrier in its block's table, which it is given if it may be new. Once that is full, barriers share.
ROUTINE u32 softwarp_barrier_index(u64 launch, const Table *table, BlockState *owner, u32 key, u32 may_be_new) {
  u32 count = SETTING(barrier_count);
  u32 home = (key / 8 + key) % count;
#pragma unroll 1
  for (u32 tries = 0; tries < count; ++tries) {
    u32 index = (home + tries) % count;
    volatile u32 &place = owner->barriers()[index].key;
    u32 found = place;
    if (found == 0 && !may_be_new) return MAX_BARRIERS;
    if (found == 0) found = atomicCAS(const_cast<u32 *>(&place), 0, key);
    if (found == 0 || found == key) return index;
  }
  note_limit(launch, table, ORDER_MERGED);
  return home;
}

INLINE u32 barrier_index(const Thread &me, BlockState *owner, u32 key, bool may_be_new = true) {
  return softwarp_barrier_index(me.launch, me.table, owner, key, may_be_new);
}

INLINE Barrier &barrier_of(const Thread &me, BlockState *owner, u32 key) {
  return owner->barriers()[barrier_index(me, owner, key)];
}

INLINE Flag &flag_of(const Thread &me, u64 key) { return me.state->flags[(key * 0x9e3779b97f4a7c15 >> 32) % SETTING(flag_count)]; }

INLINE Flag &claim_flag(const Thread &me, u64 key) {
  Flag &flag = flag_of(me, key);
  u64 found = flag.key;
  if (found == 0) found = atomicCAS(const_cast<u64 *>(&flag.key), 0, key);
  if (found != 0 && found != key) me.note(ORDER_MERGED);
  return flag;
}

INLINE u64 cluster_key() { return 1ull << 63 | u64(block_of_rank(0)) * SHARED_OFFSETS; }

INLINE u64 flag_key(u64 address) { return address < SHARED_OFFSETS ? cluster_key() | address / 4 + 1 : address / 4; }

INLINE void advance(Progress &progress, u32 done, u32 time) {
  u64 latest = progress.latest;
  if (done > latest >> 32) progress.before = latest >> 32;
  if (done > latest >> 32 || (done == latest >> 32 && time < u32(latest))) progress.latest = u64(done) << 32 | time;
}

// Returns the phase. A program can know that the one before has ended only through a thread that has passed it.
ROUTINE u32 softwarp_arrive_named(THREAD_PARAMETERS, u32 name) {
  Thread me = CALLING_THREAD;
  Barrier &barrier = barrier_of(me, state, NAMED_BARRIER | name);
  u32 phase = barrier.phase;
  Team(me, u64(phase) << 32 | name).release_near(barrier.near[phase % 2]);
  return phase;
}

ROUTINE void softwarp_pass_named(THREAD_PARAMETERS, u32 name, u32 phase) {
  Thread me = CALLING_THREAD;
  Barrier &barrier = barrier_of(me, state, NAMED_BARRIER | name);
  if (barrier.phase <= phase) atomicMax(const_cast<u32 *>(&barrier.phase), phase + 1);
  Team(me, u64(phase) << 32 | name).acquire_near(barrier.near[phase % 2]);
}

// By the parity of the phase, so that a slow block does not acquire what a fast one releases for the next.
INLINE u64 cluster_barrier_key(u32 parity) { return cluster_key() | parity * (SHARED_OFFSETS / 2); }

ROUTINE void softwarp_arrive_cluster(THREAD_PARAMETERS, u32 parity) {
  Thread me = CALLING_THREAD;
  Flag &flag = claim_flag(me, cluster_barrier_key(parity));
  Team(me, parity).release_far(flag.far);
}

ROUTINE void softwarp_pass_cluster(THREAD_PARAMETERS, u32 parity) {
  Thread me = CALLING_THREAD;
  Team(me, parity).merge(state->clocks().far, flag_of(me, cluster_barrier_key(parity)).far, WARP);
}

// Goes before an arrival at an mbarrier, or an `expect_tx` of so many bytes, or both. The parity is that of the phase
// which the block's own mbarrier is in.
ROUTINE void softwarp_arrive(THREAD_PARAMETERS, u32 rank, u32 offset, u32 bytes, u32 releases, u32 parity) {
  Thread me = CALLING_THREAD;
  BlockState *owner = state_of_rank(state, rank);
  if (!owner) return;
  Barrier &barrier = barrier_of(me, owner, offset + 1);
  if (bytes != 0) atomicAdd(const_cast<u64 *>(&barrier.expected), bytes);
  // The program's own arrival need not order global memory, where the states are.
  if (owner == state) __threadfence_block();
  if (owner != state) __threadfence();
  if (!releases) return;
  Team team(me, reinterpret_cast<u64>(&barrier.near[parity]));
  if (owner == state) {
    team.release_near(barrier.near[parity]);
  } else {
    team.release_far(barrier.far);
  }
}

// Follows a wait for a phase of this parity that has succeeded. The copies are then done whose bytes were expected.
ROUTINE void softwarp_pass(THREAD_PARAMETERS, u32 offset, u32 parity) {
  Thread me = CALLING_THREAD;
  Barrier &barrier = barrier_of(me, state, offset + 1);
  Team team(me, offset | parity);
  u32 earliest = __reduce_min_sync(team.lanes, me.now.time());
  if (team.is_leader()) advance(barrier.seen[me.now.warp()], min(barrier.expected / TICKET_BYTES, 0xffffffffull), earliest);
  team.acquire_near(barrier.near[parity]);
  // Whoever waits only for the next phase comes after this one too.
  team.merge(barrier.near[1 - parity], barrier.near[parity], warps_in_block());
  if (blocks_in_cluster() > 1) team.merge(state->clocks().far, barrier.far, WARP);
}

// Follows a wait after which so many groups of one of the thread's queues are done.
ROUTINE void softwarp_waited(BlockState *state, u64 now, u32 queue, u32 done) {
  advance(state->progress(queue, Stamp{now}.thread()), done, Stamp{now}.time());
}

ROUTINE void softwarp_acquire(THREAD_PARAMETERS, u32 is_far) {
  Thread me = CALLING_THREAD;
  Team team(me, is_far);
  BlockClocks &clocks = state->clocks();
  if (SETTING(near_fences)) team.acquire_near(clocks.pending_near);
  if (is_far) team.merge(clocks.far, clocks.pending_far, WARP);
}

ROUTINE void softwarp_release(THREAD_PARAMETERS, u32 is_far) {
  Thread me = CALLING_THREAD;
  Team team(me, is_far);
  if (SETTING(near_fences)) {
    team.release_near(state->clocks().fenced_near);
    state->has_near_fence = 1;
  }
  if (is_far) {
    team.release_near(state->clocks().fenced_far);
    state->has_far_fence = 1;
  }
}

// Goes before an atomic or volatile write.
ROUTINE void softwarp_signal(THREAD_PARAMETERS, u64 address) {
  Thread me = CALLING_THREAD;
  if (!state->has_near_fence && !state->has_far_fence) return;
  Team team(me, address);
  BlockClocks &clocks = state->clocks();
  if (SETTING(near_fences)) {
    Barrier &barrier = barrier_of(me, state, BLOCK_FLAG | u32(address / 4));
    team.for_each(warps_in_block(), [&](u32 warp) { raise(barrier.near[0][warp], team.view(warp, clocks.fenced_near)); });
  }
  if (__any_sync(team.lanes, state->has_far_fence)) {
    Flag &flag = claim_flag(me, flag_key(address));
    team.for_each(warps_in_block(), [&](u32 warp) {
      raise(flag.far[far_slot(me.now.block(), warp)], team.view(warp, clocks.fenced_far));
    });
    team.merge(flag.far, clocks.far, WARP);
  }
}

// Follows an atomic or volatile read.
ROUTINE void softwarp_observe(THREAD_PARAMETERS, u64 address) {
  Thread me = CALLING_THREAD;
  // The flag's clock must not be read before the flag, which may be queuing behind other threads' atomics.
  __threadfence();
  Team team(me, address);
  BlockClocks &clocks = state->clocks();
  if (SETTING(near_fences)) {
    u32 index = __reduce_min_sync(team.lanes, barrier_index(me, state, BLOCK_FLAG | u32(address / 4), false));
    if (index != MAX_BARRIERS) team.merge(clocks.pending_near, state->barriers()[index].near[0], warps_in_block());
  }
  Flag &flag = flag_of(me, flag_key(address));
  if (__any_sync(team.lanes, flag.key != 0)) team.merge(clocks.pending_far, flag.far, WARP);
}

// Something that a thread did, or its whole warp at once.
struct Event {
  u32 block;
  u32 thread;
  u32 time;
  bool is_warp_wide;
};

// Whether a thread has run out of steps, so that what it did then cannot be told apart.
INLINE bool is_last_step(const Thread &me, u32 time) {
  bool is_last = (time & last_step()) == last_step();
  if (is_last) me.note(COUNTER_FULL);
  return is_last;
}

INLINE bool covers(const Thread &me, Entry entry, const Event &event) {
  if (time_of(entry) != event.time) return time_of(entry) > event.time;
  return event.is_warp_wide ? u32(entry) != 0 : is_last_step(me, event.time) || (entry >> event.thread % WARP & 1);
}

// Whether an event happens before what the calling thread does now. An access that `bypasses_cache` needs no fence to
// acquire what its block has read from a flag.
INLINE bool precedes(const Thread &me, const Event &event, bool bypasses_cache, bool in_shared) {
  u32 time = me.now.time();
  u32 warp = event.thread / WARP;
  if (event.block == me.now.block()) {
    if (event.thread == me.now.thread() || start_of_epoch(event.time) != start_of_epoch(time)) return true;
    if (start_of_epoch(time) == start_of_epoch(Stamp{~0ull}.time())) {
      me.note(COUNTER_FULL);
      return true;
    }
    if (warp == me.now.warp() && event.is_warp_wide) return true;
    if (SETTING(clocks) != 0 && covers(me, me.state->known(me.now.warp())[warp], event)) return true;
    if (SETTING(near_fences) && bypasses_cache && covers(me, me.state->clocks().pending_near[warp], event)) return true;
    if (SETTING(warp_barriers) && warp == me.now.warp() && (event.time < time || is_last_step(me, time))) {
      // The step between the two may have been a fence or an arrival, and not a `__syncwarp`.
      if (SETTING(clocks) != 0) me.note(ORDER_MERGED);
      return true;
    }
  }
  if (SETTING(flag_count) == 0) return false;
  BlockClocks &clocks = me.state->clocks();
  u32 slot = far_slot(event.block, warp);
  if (!covers(me, clocks.far[slot], event) && !(bypasses_cache && covers(me, clocks.pending_far[slot], event))) return false;
  u64 blocks = in_shared ? blocks_in_cluster() : u64(gridDim.x) * gridDim.y * gridDim.z;
  if (blocks * warps_in_block() > WARP) me.note(ORDER_MERGED);
  return true;
}
