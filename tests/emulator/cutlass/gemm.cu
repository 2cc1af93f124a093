#include <cutlass/gemm/device/gemm.h>

#include "emulator/cutlass/gemm.hpp"
#include "emulator/device_array.hpp"

std::vector<float> cutlass_product(const std::vector<float>& a, const std::vector<float>& b, int m, int n,
                                   int k) {
  using cutlass::half_t;
  using cutlass::gemm::GemmShape;
  using cutlass::layout::RowMajor;
  using sdpa::emulator::DeviceArray;
  // With both row-major, A comes through plain ldmatrix and B through the transposing one.
  using Gemm =
      cutlass::gemm::device::Gemm<half_t, RowMajor, half_t, RowMajor, float, RowMajor, float,
                                  cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, GemmShape<64, 64, 32>,
                                  GemmShape<32, 32, 32>, GemmShape<16, 8, 16>>;
  const DeviceArray<half_t> left(std::vector<half_t>(a.begin(), a.end())),
      right(std::vector<half_t>(b.begin(), b.end()));
  const DeviceArray<float> product(static_cast<std::size_t>(m) * n);
  const cutlass::Status status = Gemm()(
      {{m, n, k}, {left.data(), k}, {right.data(), n}, {product.data(), n}, {product.data(), n}, {1, 0}});
  std::vector<float> values = product.download();
  if (status != cutlass::Status::kSuccess) throw std::runtime_error(cutlassGetStatusString(status));
  return values;
}
