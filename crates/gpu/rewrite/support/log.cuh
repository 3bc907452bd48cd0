// The log of mistakes, which `check/interface.rs` reads.
#pragma once

#include "table.cuh"

struct Record {
  u64 launch;
  u32 slot;
  u32 thread;
  u32 block[3];
  u32 fourth;
  u64 first;
  u64 second;
  u64 third;
  u64 unused;
};

// The first slots stand for what a twin could not follow. After them, each site has one for each class of mistake.
enum Limit : u32 { COUNTER_FULL, VALUE_HASHED, ORDER_MERGED, UNKNOWN_TENSOR_MAP, SAME_VALUE, LIMITS };
enum Mistake : u32 { BAD_ACCESS, RACE, STALE_LOAD, UNFENCED };

extern "C" __device__ u64 softwarp_counts[];

INLINE u32 slot_of(u32 site, Mistake mistake) { return LIMITS + site * SETTING(classes) + mistake; }

// Counts a mistake, and logs it if it is the first in its slot.
ROUTINE void softwarp_report(u64 launch, const Table *table, u32 slot, u64 first, u64 second, u64 third, u32 fourth) {
  if (atomicAdd(&softwarp_counts[slot], 1) != 0) return;
  u64 index = atomicAdd(table->record_count, 1);
  if (index >= SETTING(max_records)) return;
  Record &record = table->records[index];
  record = {0, slot, thread_number(), {blockIdx.x, blockIdx.y, blockIdx.z}, fourth, first, second, third};
  __threadfence_system();
  *static_cast<volatile u64 *>(&record.launch) = launch;
}

INLINE void note_limit(u64 launch, const Table *table, Limit limit) {
  if (softwarp_counts[limit] == 0) softwarp_report(launch, table, limit, 0, 0, 0, 0);
}
