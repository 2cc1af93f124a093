#include "kernels/cuda/hopper/tensor_map.hpp"

#include <cuda.h>

#include <bit>

namespace sdpa::kernels::cuda::hopper {
namespace {

using Encode = decltype(&cuTensorMapEncodeTiled);

/// Through the runtime, so that the program starts without a driver.
Encode find_encoder() {
  constexpr const char* name = "cuTensorMapEncodeTiled";
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status = cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &found, cudaEnableDefault);
#endif
  check(status == cudaSuccess && found == nullptr ? cudaErrorSymbolNotFound : status,
        "looking for the driver's tensor maps");
  return reinterpret_cast<Encode>(found);
}

CUtensorMapSwizzle swizzle_of(int panel_bytes) {
  if (panel_bytes == 32) return CU_TENSOR_MAP_SWIZZLE_32B;
  return panel_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

}  // namespace

TensorMap map_tensor(void* data, int element_bytes, Dimension columns, Dimension heads, Dimension rows,
                     Dimension entries) {
  static const Encode encode = find_encoder();
  const std::array<Dimension, 4> dimensions{{columns, heads, rows, entries}};
  std::array<cuuint64_t, 4> extents{};
  std::array<cuuint64_t, 4> strides{};
  std::array<cuuint32_t, 4> box{};
  constexpr std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
    extents[axis] = dimensions[axis].extent;
    // The stride of a single index may be anything, and the driver wants a multiple of 16.
    strides[axis] = (extents[axis] == 1 ? columns.extent : dimensions[axis].stride) * element_bytes;
    box[axis] = dimensions[axis].box;
  }
  CUtensorMap map{};
  const CUresult status =
      encode(&map, element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
             dimensions.size(), data, extents.data(), &strides[1], box.data(), steps.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(columns.box * element_bytes),
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(static_cast<cudaError_t>(status), "describing a tensor to TMA");
  return std::bit_cast<TensorMap>(map);
}

}  // namespace sdpa::kernels::cuda::hopper
