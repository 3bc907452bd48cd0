// CUTLASS's products with TMA and wgmma, whose warps are specialised.
#include "operands.h"

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;

template <int ROWS, int COLUMNS, int STEP>
using Shape = cute::Shape<cute::Int<ROWS>, cute::Int<COLUMNS>, cute::Int<STEP>>;

template <typename T, typename Tile, typename Cluster, typename Schedule, typename StoreSchedule>
static void measure_product(const char *version, int n) {
  using Unit = cutlass::arch::OpClassTensorOp;
  using Store = typename epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, Unit, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor, 8,
      Half, RowMajor, 8, StoreSchedule>::CollectiveOp;
  using Stages = gemm::collective::StageCountAutoCarveout<sizeof(typename Store::SharedStorage)>;
  using Loop = typename gemm::collective::CollectiveBuilder<cutlass::arch::Sm90, Unit, T, RowMajor, 16 / sizeof(T), T, ColumnMajor,
                                                            16 / sizeof(T), float, Tile, Cluster, Stages, Schedule>::CollectiveOp;
  using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Loop, Store>;
  const auto rows = [](int64_t pitch) { return cute::make_stride(pitch, cute::_1{}, int64_t{0}); };
  gemm::device::GemmUniversalAdapter<Kernel> product;
  require(product.initialize({gemm::GemmUniversalMode::kGemm,
                              {n, n, DEPTH},
                              {operand<T>(0), rows(DEPTH), operand<T>(1), rows(DEPTH)},
                              {{1, 0}, nullptr, rows(n), reinterpret_cast<Half *>(on.out), rows(n)}}));
  measure(version, n, [&] { require(product.run()); });
}

using Alone = Shape<1, 1, 1>;
using Pair = Shape<2, 1, 1>;
using Together = epilogue::TmaWarpSpecializedCooperative;
using InTurn = epilogue::TmaWarpSpecialized;

PROGRAM(hopper_gemm, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    measure_product<Half, Shape<64, 64, 64>, Alone, gemm::KernelTmaWarpSpecialized, InTurn>("small_tiles", n);
    measure_product<Half, Shape<64, 256, 64>, Pair, gemm::KernelTmaWarpSpecializedPingpong, InTurn>("pingpong", n);
    measure_product<Half, Shape<128, 256, 64>, Pair, gemm::KernelTmaWarpSpecializedCooperative, Together>("cooperative", n);
  }
}

PROGRAM(hopper_fp8, HELD_OUT, EVEN) {
  using Byte = cutlass::float_e4m3_t;
  for (int n : {1024, 4096}) {
    measure_product<Byte, Shape<64, 64, 128>, Alone, gemm::KernelTmaWarpSpecializedFP8FastAccum, InTurn>("small_tiles", n);
    measure_product<Byte, Shape<128, 128, 128>, Pair, gemm::KernelTmaWarpSpecializedCooperativeFP8FastAccum, Together>("fast_sums", n);
    measure_product<Byte, Shape<128, 128, 128>, Pair, gemm::KernelTmaWarpSpecializedCooperative, Together>("exact_sums", n);
  }
}
