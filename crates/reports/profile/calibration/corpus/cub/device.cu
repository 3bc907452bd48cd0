// CUB's algorithms for a whole device. Their launches depend on each other's results, so all blocks must run.
#include <cub/device/device_adjacent_difference.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "../../../../../base/card/record/timing.h"
#include "../corpus.h"

// The first half of the output buffer takes results, and the second is CUB's temporary storage.
#define MEASURE(version, size, algorithm, ...)                \
  measure(version, size, [&] {                                \
    size_t bytes = 32 * M * sizeof(float);                    \
    CHECK(algorithm(on.out + 32 * M, bytes, __VA_ARGS__));    \
  })

static unsigned *integers(int part = 0) { return reinterpret_cast<unsigned *>(on.out) + part * 8 * M; }

PROGRAM(device_reduce, TUNING, WHOLE) {
  for (int n : {M, 32 * M}) {
    MEASURE("sum", n, cub::DeviceReduce::Sum, on.x, on.out, n);
    MEASURE("arg_max", n, cub::DeviceReduce::ArgMax, on.x, on.out, reinterpret_cast<long *>(integers(1)), n);
  }
}

PROGRAM(device_scan, TUNING, WHOLE) {
  for (int n : {M, 16 * M}) {
    MEASURE("integers", n, cub::DeviceScan::ExclusiveSum, on.random, integers(), n);
    MEASURE("floats", n, cub::DeviceScan::InclusiveSum, on.x, on.out, n);
  }
}

struct IsSmall {
  __device__ bool operator()(float value) const { return value < 0.25f; }
};

PROGRAM(device_select, HELD_OUT, WHOLE) {
  for (int n : {M, 16 * M}) {
    MEASURE("select", n, cub::DeviceSelect::If, on.x, on.out, integers(3), n, IsSmall());
    MEASURE("partition", n, cub::DevicePartition::If, on.x, on.out, integers(3), n, IsSmall());
  }
}

PROGRAM(device_sort, TUNING, WHOLE) {
  for (int n : {256 * K, 4 * M}) {
    MEASURE("radix", n, cub::DeviceRadixSort::SortKeys, on.random, integers(), n);
    MEASURE("merging", n, cub::DeviceMergeSort::SortKeysCopy, on.random, integers(), n, cuda::std::less<>());
  }
}

PROGRAM(device_histogram, TUNING, WHOLE) {
  for (int n : {M, 16 * M}) {
    MEASURE("few_bins", n, cub::DeviceHistogram::HistogramEven, on.x, integers(), 65, 0.0f, 1.0f, n);
    MEASURE("many_bins", n, cub::DeviceHistogram::HistogramEven, on.x, integers(), 2049, 0.0f, 1.0f, n);
  }
}

struct Times {
  int factor;
  __host__ __device__ int operator()(int index) const { return index * factor; }
};

struct Over {
  int divisor;
  __host__ __device__ int operator()(int index) const { return index / divisor; }
};

template <typename Function>
static auto tabulated(Function function) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int>(0), function);
}

PROGRAM(row_sums, HELD_OUT, WHOLE) {
  for (int n : {M, 8 * M}) {
    const auto starts = tabulated(Times{512});
    const auto rows = tabulated(Over{512});
    MEASURE("segments", n, cub::DeviceSegmentedReduce::Sum, on.x, on.out, n / 512, starts, starts + 1);
    MEASURE("keys", n, cub::DeviceReduce::ReduceByKey, rows, integers(1), on.x, on.out, integers(3), cuda::std::plus<>(), n);
  }
}

PROGRAM(run_lengths, TUNING, WHOLE) {
  for (int n : {M, 8 * M}) {
    MEASURE("encode", n, cub::DeviceRunLengthEncode::Encode, on.random, integers(), integers(1), integers(3), n);
    MEASURE("unique", n, cub::DeviceSelect::Unique, on.random, integers(), integers(3), n);
  }
}

PROGRAM(differences, TUNING, WHOLE) {
  for (int n : {M, 16 * M}) MEASURE("left", n, cub::DeviceAdjacentDifference::SubtractLeftCopy, on.x, on.out, n);
}

PROGRAM(pair_sort, HELD_OUT, WHOLE) {
  for (int n : {256 * K, 2 * M}) {
    MEASURE("all_bits", n, cub::DeviceRadixSort::SortPairs, on.random, integers(1), on.x, on.out, n);
    MEASURE("low_bits", n, cub::DeviceRadixSort::SortPairs, on.random, integers(1), on.x, on.out, n, 0, 16);
  }
}
