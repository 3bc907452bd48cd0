// What the programs that use CUTLASS share.
#pragma once
#include <cutlass/cutlass.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/numeric_types.h>

#include <cstdio>
#include <cstdlib>

#include "../corpus.h"

using Half = cutlass::half_t;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

constexpr int DEPTH = 2048;

// The first or second input. Elements of one byte are the bytes of halves.
template <typename T>
T *operand(int which) {
  const void *start = sizeof(T) == 4 ? static_cast<const void *>(which ? on.y : on.x) : on.halves + which * 16 * M;
  return static_cast<T *>(const_cast<void *>(start));
}

inline void require(cutlass::Status status) {
  if (status == cutlass::Status::kSuccess) return;
  fprintf(stderr, "CUTLASS: %s\n", cutlassGetStatusString(status));
  exit(1);
}
