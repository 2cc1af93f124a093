// One of our backends on one kind of device.
#pragma once

#include "core/device.hpp"
#include "core/problem.hpp"
#include "kernels/common/matrix_product.hpp"
#include "sdpa/sdpa.hpp"

namespace sdpa {

/// Which of our kernels a backend runs. Only `flash` on CUDA has more than the standard kind.
struct Variant {
  enum class Kind { standard, atomic, hopper };

  Backend backend;
  Kind kind = Kind::standard;
  std::string tiles{};  ///< Of the Hopper kernel; empty for its default.
};

class Launcher {
 public:
  virtual ~Launcher() = default;

  /// The instruction set or architecture, as in "AVX2".
  virtual std::string description(const Device& device) const = 0;
  /// Those that hold on this kind of device alone; own_backends.cpp has the rest.
  virtual std::vector<std::string> refusals(const Problem& /*problem*/, const Device& /*device*/) const {
    return {};
  }

  /// In bytes, or INT64_MAX if that overflows. Both passes are given the same, uninitialised, workspace.
  virtual std::int64_t forward_workspace(const kernels::Shape& shape, const Device& device) const = 0;
  virtual std::int64_t backward_workspace(const kernels::Shape& shape, const Device& device) const = 0;
  /// A plan keeps its launcher for all its calls, so handles may be kept here.
  virtual void forward(const kernels::ForwardParams& params, void* workspace, Device& device) = 0;
  virtual void backward(const kernels::BackwardParams& params, void* workspace, Device& device) = 0;

  /// A layer's projections, which are the same for every backend on a device.
  virtual std::int64_t product_workspace(const kernels::MatrixProduct& /*product*/,
                                         const Device& /*device*/) const {
    return 0;
  }
  virtual void multiply(const kernels::MatrixProduct& product, void* workspace, Device& device) = 0;
};

}  // namespace sdpa
