/* Lets an allocator that cuts a large CUDA buffer into pieces tell `softwarp check` where each piece lies.
 *
 * Copy this file into your project. It needs nothing to link, and without a tool each call only tests a variable. It
 * speaks NVTX's memory annotations, and does nothing with a toolkit that lacks them.
 */
#ifndef SOFTWARP_POOL_H
#define SOFTWARP_POOL_H

#include <stddef.h>

#if __has_include(<nvtx3/nvToolsExtMem.h>)
#include <nvtx3/nvToolsExtMem.h>
#include <string.h>

/* Call it before handing out `size` bytes at `piece`. */
static inline void softwarpPieceAllocated(const void *piece, size_t size) {
  nvtxMemVirtualRangeDesc_t range = {size, piece};
  nvtxMemRegionsRegisterBatch_t batch;
  memset(&batch, 0, sizeof batch);
  batch.extCompatID = NVTX_EXT_COMPATID_MEM;
  batch.structSize = sizeof batch;
  batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
  batch.regionCount = 1;
  batch.regionDescElementSize = sizeof range;
  batch.regionDescElements = &range;
  nvtxMemRegionsRegister(NULL, &batch);
}

/* Call it on taking a piece back. Work that has already been submitted may go on using it. */
static inline void softwarpPieceFreed(const void *piece) {
  nvtxMemRegionRef_t reference = {piece};
  nvtxMemRegionsUnregisterBatch_t batch;
  memset(&batch, 0, sizeof batch);
  batch.extCompatID = NVTX_EXT_COMPATID_MEM;
  batch.structSize = sizeof batch;
  batch.refType = NVTX_MEM_REGION_REF_TYPE_POINTER;
  batch.refCount = 1;
  batch.refElementSize = sizeof reference;
  batch.refElements = &reference;
  nvtxMemRegionsUnregister(NULL, &batch);
}

#else

static inline void softwarpPieceAllocated(const void *piece, size_t size) { (void)piece, (void)size; }
static inline void softwarpPieceFreed(const void *piece) { (void)piece; }

#endif
#endif
