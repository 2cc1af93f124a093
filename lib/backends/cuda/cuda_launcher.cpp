#include "backends/cuda/cuda_launcher.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>

#include "backends/kernel_params.hpp"
#include "core/dtype.hpp"
#include "core/placement.hpp"
#include "device/cuda/check.hpp"
#include "device/cuda/gpu_info.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/math/cublas.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

namespace cuda = kernels::cuda;

cuda::Kernel kernel_of(const Variant& variant) {
  if (variant.kind == Variant::Kind::hopper) return cuda::flash_hopper(variant.tiles);
  if (variant.kind == Variant::Kind::atomic) return cuda::flash_atomic();
  if (variant.backend == Backend::flash) return cuda::flash();
  return variant.backend == Backend::efficient ? cuda::efficient() : cuda::math();
}

cuda::Gpu gpu_of(const Device& device) {
  return {device_attribute(cu::Attribute::multiprocessors, device.id().index),
          device_attribute(cu::Attribute::shared_bytes_per_multiprocessor, device.id().index)};
}

void add_extent_refusals(const Problem& problem, std::vector<std::string>& reasons) {
  const auto check = [&](std::string_view what, std::int64_t size, std::int64_t limit) {
    if (size > limit)
      reasons.push_back(fmt::format("{} is {}; accepted on CUDA: up to {}", what, size, limit));
  };
  check("seq_len", problem.seq_len, cuda::max_extent / (problem.heads / problem.kv_heads));
  check("kv_len", problem.kv_len, cuda::max_extent);
  check("heads", problem.heads, cuda::max_extent);
  check("head_dim", problem.head_dim, cuda::max_extent);
  check("value_dim", problem.value_dim, cuda::max_extent);
  check("top_k * top_k_block", problem.top_k * problem.top_k_block, cuda::max_extent);
}

void add_flash_refusals(const Problem& problem, Variant::Kind kind, std::vector<std::string>& reasons) {
  const int widest_backward =
      kind == Variant::Kind::atomic ? cuda::max_atomic_backward_head : cuda::max_flash_backward_head;
  const auto check = [&](std::string_view field, std::int64_t size) {
    if (size % 8 != 0)
      reasons.push_back(fmt::format("{} is {}; accepted on CUDA: multiples of 8", field, size));
    if (problem.has_backward() && size > widest_backward) {
      reasons.push_back(fmt::format("{} is {}; accepted on CUDA with a backward pass: up to {}", field, size,
                                    widest_backward));
    }
  };
  check("head_dim", problem.head_dim);
  check("value_dim", problem.value_dim);
  if (problem.view != View::packed && !has_aligned_rows(problem)) {
    reasons.emplace_back("view leaves a tensor's rows unaligned; accepted on CUDA: multiples of 16 bytes");
  }
  if (!problem.aligned) {
    reasons.emplace_back(
        "a tensor's address or stride is not aligned; accepted on CUDA: multiples of 16 bytes");
  }
}

void add_hopper_refusals(const Problem& problem, const std::string& tiles,
                         std::vector<std::string>& reasons) {
  const auto check = [&](std::string_view field, std::int64_t size) {
    if (size > cuda::max_hopper_head)
      reasons.push_back(fmt::format("{} is {}; accepted: up to {}", field, size, cuda::max_hopper_head));
    if (problem.dtype == DType::float8_e4m3 && size % 16 != 0)
      reasons.push_back(fmt::format("{} is {}; accepted in FP8: multiples of 16", field, size));
  };
  check("head_dim", problem.head_dim);
  check("value_dim", problem.value_dim);
  if (tiles.empty()) return;
  if (const auto names = cuda::hopper_tile_names(kernel_shape(problem));
      std::ranges::count(names, tiles) == 0) {
    reasons.push_back(fmt::format("tiles is {}; accepted for this dtype and head size: {}", printable(tiles),
                                  join(names, ", ")));
  }
}

template <class Call>
void translate_failure(const Call& call) {
  try {
    call();
  } catch (const cuda::Failure& failure) {
    cudaGetLastError();  // Or the next launch would be blamed for it.
    const std::string description =
        fmt::format("{} ({})", cudaGetErrorString(failure.status), cudaGetErrorName(failure.status));
    if (failure.status != cudaErrorNoKernelImageForDevice &&
        failure.status != cudaErrorUnsupportedPtxVersion) {
      throw_cuda_error(static_cast<cu::Result>(failure.status), failure.what(), description);
    }
    throw Unsupported(
        {fmt::format("this build has no code for the GPU: {}; build with -DCMAKE_CUDA_ARCHITECTURES=native",
                     description)});
  }
}

class CudaLauncher final : public Launcher {
 public:
  explicit CudaLauncher(const Variant& variant) : variant_(variant), kernel_(kernel_of(variant)) {}

  std::string description(const Device& device) const override {
    return fmt::format("CUDA {}.{} on sm_{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                       device.compute_capability());
  }

  std::vector<std::string> refusals(const Problem& problem, const Device& device) const override {
    std::vector<std::string> reasons;
    const bool is_math = variant_.backend == Backend::math;
    const int oldest = is_math ? cuda::min_math_compute_capability : cuda::min_compute_capability;
    if (variant_.kind == Variant::Kind::hopper) {
      add_hopper_refusals(problem, variant_.tiles, reasons);
    } else if (device.compute_capability() < oldest) {
      reasons.push_back(fmt::format("the GPU is sm_{}; accepted: sm_{} ({}) or later",
                                    device.compute_capability(), oldest, is_math ? "Turing" : "Ampere"));
    }
    add_extent_refusals(problem, reasons);
    if (problem.view == View::strided)
      reasons.emplace_back("view is strided; accepted on CUDA: a last stride of 1");
    if (variant_.backend == Backend::flash) add_flash_refusals(problem, variant_.kind, reasons);
    if (is_math) {
      if (const auto why = cuda::why_cublas_is_missing()) {
        reasons.push_back(
            fmt::format("cuBLAS could not be loaded ({}); add its folder to LD_LIBRARY_PATH", *why));
      }
    }
    return reasons;
  }

  std::int64_t forward_workspace(const kernels::Shape& shape, const Device& device) const override {
    return kernel_.forward_workspace(shape, gpu_of(device));
  }

  std::int64_t backward_workspace(const kernels::Shape& shape, const Device& /*device*/) const override {
    return kernel_.backward_workspace(shape);
  }

  void forward(const kernels::ForwardParams& params, void* workspace, Device& device) override {
    if (!gpu_) gpu_ = gpu_of(device);
    translate_failure([&] { kernel_.forward(params, workspace, *gpu_, device.stream()); });
  }

  void backward(const kernels::BackwardParams& params, void* workspace, Device& device) override {
    if (!gpu_) gpu_ = gpu_of(device);
    translate_failure([&] { kernel_.backward(params, workspace, *gpu_, device.stream()); });
  }

  void multiply(const kernels::MatrixProduct& product, void* /*workspace*/, Device& device) override {
    translate_failure([&] { cuda::multiply_matrices(product, 1, device.stream()); });
  }

 private:
  Variant variant_;
  cuda::Kernel kernel_;
  std::optional<cuda::Gpu> gpu_;
};

}  // namespace

std::unique_ptr<Launcher> make_cuda_launcher(const Variant& variant) {
  return std::make_unique<CudaLauncher>(variant);
}

}  // namespace sdpa
