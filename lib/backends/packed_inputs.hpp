// Our kernels read rows of consecutive elements, so on the CPU a strided input is first copied. That is
// timed.
#pragma once

#include "core/device.hpp"
#include "core/tensors.hpp"

namespace sdpa {

class PackedInputs {
 public:
  /// Zero unless the view is strided.
  static std::int64_t bytes_for(const Problem& problem);

  PackedInputs(const Problem& problem, Device& device);

  /// `given`, with fresh copies in place of the tensors that need them.
  Tensors copy(const Tensors& given) const;

 private:
  ThreadPool& pool_;
  std::vector<TensorSpec> copies_;
  std::vector<Buffer> buffers_;
};

}  // namespace sdpa
