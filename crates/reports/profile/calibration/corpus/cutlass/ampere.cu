// CUTLASS's products and convolutions for Ampere and older cards.
#include <cutlass/conv/kernel/default_conv2d_fprop.h>
// It needs the header above.
#include <cutlass/conv/device/implicit_gemm_convolution.h>
#include <cutlass/gemm/device/gemm.h>

#include "operands.h"

using cutlass::arch::OpClassSimt;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm80;
using cutlass::gemm::GemmShape;
using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>;

template <typename Sum, int WIDTH>
using Scaling = cutlass::epilogue::thread::LinearCombination<Sum, WIDTH, Sum, Sum>;

template <typename T, typename Sum, typename Unit, typename Block, typename Warp, typename Instruction, int STAGES>
static void measure_product(const char *version, int n) {
  constexpr int WIDTH = std::is_same_v<Unit, OpClassSimt> ? 1 : 4;
  cutlass::gemm::device::Gemm<T, RowMajor, T, ColumnMajor, Sum, RowMajor, Sum, Unit, Sm80, Block, Warp, Instruction,
                              Scaling<Sum, WIDTH>, Swizzle, STAGES>
      product;
  Sum *out = reinterpret_cast<Sum *>(on.out);
  require(product.initialize({{n, n, DEPTH}, {operand<T>(0), DEPTH}, {operand<T>(1), DEPTH}, {out, n}, {out, n}, {1, 0}}));
  measure(version, n, [&] { require(product()); });
}

PROGRAM(simt_gemm, TUNING, EVEN) {
  using Scalar = GemmShape<1, 1, 1>;
  for (int n : {1024, 4096}) {
    measure_product<float, float, OpClassSimt, GemmShape<64, 64, 8>, GemmShape<32, 32, 8>, Scalar, 2>("small_tiles", n);
    measure_product<float, float, OpClassSimt, GemmShape<128, 128, 8>, GemmShape<32, 64, 8>, Scalar, 4>("large_tiles", n);
  }
}

template <typename Block, typename Warp, int STAGES>
static void measure_halves(const char *version, int n) {
  measure_product<Half, float, OpClassTensorOp, Block, Warp, GemmShape<16, 8, 16>, STAGES>(version, n);
}

PROGRAM(ampere_gemm, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    measure_halves<GemmShape<64, 64, 32>, GemmShape<32, 32, 32>, 2>("small_tiles", n);
    measure_halves<GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, 4>("large_tiles", n);
    measure_halves<GemmShape<128, 256, 64>, GemmShape<64, 64, 64>, 3>("wide_tiles", n);
  }
}

template <typename Block, typename Warp, cutlass::conv::IteratorAlgorithm ITERATOR>
static void measure_convolution(const char *version, int images) {
  using Layout = cutlass::layout::TensorNHWC;
  using Kernel = typename cutlass::conv::kernel::DefaultConv2dFprop<
      Half, Layout, Half, Layout, float, Layout, float, OpClassTensorOp, Sm80, Block, Warp, GemmShape<16, 8, 16>,
      Scaling<float, 4>, Swizzle, 3, cutlass::arch::OpMultiplyAdd, ITERATOR>::Kernel;
  const cutlass::Tensor4DCoord picture{images, 56, 56, 128}, filters{128, 3, 3, 128};
  const cutlass::conv::Conv2dProblemSize problem{picture, filters, {1, 1, 1, 1}, {1, 1}, {1, 1}, picture};
  const Layout packed = Layout::packed(picture);
  cutlass::conv::device::ImplicitGemmConvolution<Kernel> convolution;
  require(convolution.initialize(
      {problem, {operand<Half>(0), packed}, {operand<Half>(1), Layout::packed(filters)}, {on.out, packed}, {on.out, packed}, {1, 0}}));
  measure(version, images, [&] { require(convolution()); });
}

PROGRAM(implicit_gemm, HELD_OUT, EVEN) {
  using cutlass::conv::IteratorAlgorithm;
  for (int images : {4, 32}) {
    measure_convolution<GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, IteratorAlgorithm::kAnalytic>("analytic", images);
    measure_convolution<GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, IteratorAlgorithm::kOptimized>("optimised", images);
    measure_convolution<GemmShape<64, 64, 32>, GemmShape<32, 32, 32>, IteratorAlgorithm::kOptimized>("small_tiles", images);
  }
}

PROGRAM(typed_gemm, TUNING, EVEN) {
  for (int n : {1024, 4096}) {
    measure_product<cutlass::tfloat32_t, float, OpClassTensorOp, GemmShape<128, 128, 16>, GemmShape<64, 64, 16>,
                    GemmShape<16, 8, 8>, 4>("tf32", n);
    measure_product<int8_t, int, OpClassTensorOp, GemmShape<128, 128, 64>, GemmShape<64, 64, 64>, GemmShape<16, 8, 32>, 4>("int8", n);
  }
}
