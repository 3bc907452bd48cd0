// Decides whether two accesses race, and stamps the accesses that are too large to be stamped in line.
// `check/races.rs` describes both.
#pragma once

#include "bounds.cuh"
#include "descriptor.cuh"
#include "order.cuh"

// What `check/sites.rs` says of each site.
enum SiteFlag : u32 {
  WRITES = 1 << 0,
  STRONG = 1 << 1,
  ATOMIC = 1 << 2,
  POLLED = 1 << 3,
  BLOCK_SCOPE = 1 << 4,
  WARP_WIDE = 1 << 5,
  HASHED = 1 << 6,
  EXACT = 1 << 7,
  CONSTANT = 1 << 8,
  EXCUSED = 1 << 9,
  READ_ONLY = 1 << 10,
  SYNCHRONISES = 1 << 11,
  SHARED = 1 << 12,
  NEEDS_PROXY_FENCE = 1 << 13,
};
constexpr u32 QUEUE_SHIFT = 14;
enum Queue : u32 { COPIES, BULK_STORES, PRODUCTS, BULK_LOADS };

extern "C" __device__ const unsigned short softwarp_sites[];

// Whether the calling thread comes after a wait that covered a ticket.
INLINE bool follows_wait(const Thread &me, const Progress &progress, u64 ticket, Event wait) {
  u64 latest = progress.latest;
  wait.time = latest;
  return latest >> 32 >= ticket && (progress.before >= ticket || precedes(me, wait, false, true));
}

// The same for the asynchronous access that has left a stamp in the shared memory of `owner`.
INLINE bool follows_completion(const Thread &me, BlockState *owner, Stamp old, u32 queue) {
  u64 ticket = old.ticket();
  if (queue == BULK_LOADS ? ticket / MAX_BARRIERS == Stamp::last_ticket() / MAX_BARRIERS : ticket == Stamp::last_ticket()) {
    me.note(COUNTER_FULL);
    return true;
  }
  u32 block = owner == me.state ? me.now.block() : owner->block;
  // Any warp may wait for a bulk load, and any of its warpgroup's for a product.
  u32 waiters = queue == BULK_LOADS ? warps_in_block() : queue == PRODUCTS ? WARPGROUP / WARP : 1;
#pragma unroll 1
  for (u32 turn = 0; turn < waiters; ++turn) {
    u32 thread = queue == BULK_LOADS ? (me.now.warp() + turn) % warps_in_block() * WARP : old.thread() + turn * WARP;
    const Progress &progress =
        queue == BULK_LOADS ? owner->barriers()[ticket % MAX_BARRIERS].seen[thread / WARP] : owner->progress(queue, thread);
    u64 needed = queue == BULK_LOADS ? ticket / MAX_BARRIERS : ticket + 1;
    if (follows_wait(me, progress, needed, {block, thread, 0, waiters > 1 || queue == BULK_LOADS})) return true;
  }
  return false;
}

INLINE void report_pair(const Thread &me, Mistake mistake, Stamp old, Stamp mine, u64 address) {
  u64 who = u64(old.site() - 1) << 32 | old.thread();
  softwarp_report(me.launch, me.table, slot_of(mine.site() - 1, mistake), address, old.block(), who, old.is_pending());
}

ROUTINE void softwarp_proxy_fence(BlockState *state, u64 now) { state->proxy_fenced = start_of_epoch(Stamp{now}.time()); }

// Reports an ordinary store that the async proxy meets, if no thread of the block has passed a fence in its epoch or later.
ROUTINE void softwarp_meet_proxy(THREAD_PARAMETERS, u64 old_bits, u64 new_bits, u64 address) {
  Thread me = CALLING_THREAD;
  Stamp old{old_bits};
  if (old.block() == me.now.block() && start_of_epoch(old.time()) > state->proxy_fenced) {
    report_pair(me, UNFENCED, old, {new_bits}, address);
  }
}

// Reports an earlier access and the calling thread's, which meet in one cell, unless they may.
ROUTINE void softwarp_conflict(THREAD_PARAMETERS, BlockState *owner, u64 old_bits, u64 new_bits, u64 address) {
  Thread me = CALLING_THREAD;
  Stamp old{old_bits};
  Stamp mine{new_bits};
  if (old.site() == 0) return;
  u32 first = softwarp_sites[old.site() - 1];
  u32 second = softwarp_sites[mine.site() - 1];
  u32 both = first & second;
  u32 either = first | second;
  if (!(either & WRITES) || (both & EXCUSED)) return;
  if (second & READ_ONLY) return report_pair(me, STALE_LOAD, old, mine, address);
  if ((both & ATOMIC) && (old.block() == me.now.block() || !(either & BLOCK_SCOPE))) return;
  if ((both & STRONG) && !(both & ATOMIC) && (either & POLLED)) return;
  // Whoever sees from a counter that all the others have passed it may reset it with a plain store.
  if ((first & STRONG) && (first & POLLED) && !(second & STRONG)) return;
  // Matrix stores and asynchronous copies to one place are taken to write the same values.
  if ((both & WRITES) && !(either & (HASHED | STRONG))) return;

  if (old.is_pending()) {
    if (follows_completion(me, owner, old, first >> QUEUE_SHIFT)) return;
  } else {
    bool is_own_warps = old.block() == me.now.block() && old.warp() == me.now.warp();
    bool is_warp_wide = (is_own_warps ? either : first) & WARP_WIDE;
    if (precedes(me, {old.block(), old.thread(), old.time(), is_warp_wide}, second & STRONG, second & SHARED)) return;
  }
  if ((both & HASHED) && old.hash() == mine.hash()) {
    if (!(both & CONSTANT) || old.site() != mine.site()) me.note(both & EXACT ? SAME_VALUE : VALUE_HASHED);
    return;
  }
  report_pair(me, RACE, old, mine, address);
}

// The cells of some memory: those of plain writes, of reads and of atomic writes. Any may be null, and a cell of
// the last two has two stamps.
struct Planes {
  u64 *writes;
  u64 *reads;
  u64 *atomics;
  u32 granule_shift;
};

INLINE Planes shared_planes(BlockState *owner) {
  auto plane = [=](u32 offset) { return offset == 0 ? nullptr : owner->at<u64>(offset); };
  return {plane(SETTING(write_cells)), plane(SETTING(read_cells)), plane(SETTING(atomic_cells)), SETTING(granule_shift)};
}

// Leaves one access's stamp in many cells.
struct Stamper {
  const Thread &me;
  BlockState *owner;
  Planes planes;
  Stamp mine;
  // What a report calls the byte at offset 0.
  u64 origin;
  // For each of the five stamps that a granule has, the last that was judged.
  u64 judged[5] = {};

  METHOD void meet(u64 old, int kind, u64 cell, u32 flags) {
    // Neighbouring cells mostly hold what one thread did at one time.
    if (Stamp{old}.site() == 0 || (old ^ judged[kind]) >> SETTING(thread_shift) == 0) return;
    judged[kind] = old;
    u64 address = origin + (cell << planes.granule_shift);
    bool is_read = kind == 1 || kind == 2;
    if (!is_read && (flags & NEEDS_PROXY_FENCE) && owner == me.state && !Stamp{old}.is_pending()) {
      softwarp_meet_proxy(me.launch, me.table, me.state, me.now.bits, old, mine.bits, address);
    }
    u64 block = u64(me.now.block()) << SETTING(pending_shift) << 1;
    bool is_past = old - block < u64(start_of_epoch(me.now.time())) << SETTING(time_shift);
    if (!is_past) softwarp_conflict(me.launch, me.table, me.state, me.now.bits, owner, old, mine.bits, address);
  }

  // A batch of cells is fetched before any is looked at, since one thread may have thousands.
  template <int BATCH>
  METHOD void stamp(u64 offset, u64 bytes) {
    u32 flags = softwarp_sites[mine.site() - 1];
    bool is_write = (flags & WRITES) && !(flags & SYNCHRONISES);
    bool is_atomic = (flags & WRITES) && (flags & SYNCHRONISES);
    volatile u64 *own = is_atomic ? planes.atomics : planes.reads;
    volatile u64 *reads = flags & WRITES ? planes.reads : nullptr;
    volatile u64 *atomics = flags & SYNCHRONISES ? nullptr : planes.atomics;
    // Neighbouring threads, warps and warpgroups take different halves of a cell.
    u32 half = __popc(mine.thread()) % 2;
    u64 end = ((offset + bytes - 1) >> planes.granule_shift) + 1;
#pragma unroll 1
    for (u64 first = offset >> planes.granule_shift; first < end; first += BATCH) {
      u64 old[BATCH][5] = {};
#pragma unroll
      for (int index = 0; index < BATCH; ++index) {
        u64 cell = first + index;
        if (cell >= end) break;
        if (is_write) old[index][0] = atomicExch(&planes.writes[cell], mine.bits);
        if (!is_write && own) own[2 * cell + half] = mine.bits;
        if (!is_write && planes.writes) old[index][0] = static_cast<volatile u64 *>(planes.writes)[cell];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          if (reads) old[index][1 + side] = reads[2 * cell + side];
          if (atomics) old[index][3 + side] = atomics[2 * cell + side];
        }
      }
#pragma unroll
      for (int kind = 0; kind < 5; ++kind) {
#pragma unroll
        for (int index = 0; index < BATCH; ++index) meet(old[index][kind], kind, first + index, flags);
      }
    }
  }
};

// Several rows are a matrix, which the lanes of the warp share out in chunks.
ROUTINE void softwarp_stamp_rows(THREAD_PARAMETERS, BlockState *owner, u64 mine, u64 *writes, u64 *reads, u64 *atomics,
                                 u32 granule_shift, u64 origin, u64 offset, u32 rows, u64 row_bytes, u64 pitch) {
  Thread me = CALLING_THREAD;
  Stamper stamper{me, owner, {writes, reads, atomics, granule_shift}, {mine}, origin};
  u32 chunk = rows > 1 ? min(u32(row_bytes), CHUNK) : row_bytes;
  u32 chunks_in_row = rows > 1 ? u32(row_bytes) / chunk : 1;
#pragma unroll 1
  for (u32 index = rows > 1 ? lane_number() : 0; index < rows * chunks_in_row; index += WARP) {
    stamper.stamp<2>(offset + index / chunks_in_row * pitch + index % chunks_in_row * chunk, chunk);
  }
}

// The same in the shared memory of a block of the cluster.
ROUTINE void softwarp_stamp_shared(THREAD_PARAMETERS, u32 rank, u64 mine, u64 origin, u32 offset, u32 rows, u64 row_bytes,
                                   u64 pitch) {
  BlockState *owner = state_of_rank(state, rank);
  if (!owner || row_bytes == 0) return;
  Planes planes = shared_planes(owner);
  softwarp_stamp_rows(launch, table, state, now, owner, mine, planes.writes, planes.reads, planes.atomics,
                      planes.granule_shift, origin, offset, rows, row_bytes, pitch);
}

// A bulk copy into the block of a rank, or into those of a mask if there is one. Its ticket is the count of the bytes
// that its mbarrier has been sent.
ROUTINE void softwarp_stamp_bulk_load(THREAD_PARAMETERS, u32 site, u32 rank, u32 mask, u64 origin, u32 offset, u64 bytes,
                                      u32 mbarrier) {
  Thread me = CALLING_THREAD;
  do {
    if (mask != 0) rank = __ffs(mask) - 1;
    mask &= mask - 1;
    BlockState *owner = state_of_rank(state, rank);
    if (!owner) continue;
    u32 index = barrier_index(me, owner, mbarrier + 1);
    u64 issued = atomicAdd(const_cast<u64 *>(&owner->barriers()[index].issued), bytes) + bytes;
    u64 ticket = min(issued / TICKET_BYTES, Stamp::last_ticket() / MAX_BARRIERS) * MAX_BARRIERS + index;
    if (bytes != 0) Stamper{me, owner, shared_planes(owner), me.now.pending(site, ticket), origin}.stamp<8>(offset, bytes);
  } while (mask != 0);
}

// An operand of a `wgmma`, which has the chunks of so many rows. Shared memory runs from `start` to `end`. It returns
// the last write that it has judged, and is given that again for the next slice of the same tile.
ROUTINE u64 softwarp_product_operand(THREAD_PARAMETERS, u32 site, u64 descriptor, u32 rows, u32 transposed, u32 start,
                                     u32 end, u32 group, u64 judged) {
  Thread me = CALLING_THREAD;
  constexpr u32 DESCRIBED = (1 << 18) - 1;
  u32 thread = thread_number();
  // All threads leave the stamp of the warpgroup's first.
  Stamp first{now - (u64(thread % WARPGROUP) << SETTING(thread_shift))};
  Stamp mine = first.pending(site, min(u64(group), Stamp::last_ticket()));
  Stamper stamper{me, state, shared_planes(state), mine, 0, {judged}};
#pragma unroll 1
  for (u32 chunk = thread % WARPGROUP; chunk < 2 * rows; chunk += WARPGROUP) {
    u32 offset = chunk_address(descriptor, transposed, chunk) - (start & DESCRIBED);
    if (int(offset) < 0) continue;
    if (offset + CHUNK > end - start) {
      softwarp_report(launch, table, slot_of(site, BAD_ACCESS), start + offset, start, end - start, CHUNK);
    } else if (SETTING(read_cells) != 0) {
      stamper.stamp<1>(offset, CHUNK);
    }
  }
  return stamper.judged[0];
}
