// A library caller's tensors and options, checked and put in the backends' terms.
#pragma once

#include "core/tensors.hpp"
#include "sdpa/sdpa.hpp"

namespace sdpa {

struct LibraryCall {
  Problem problem;
  Tensors tensors;  ///< Without the offsets of a ragged batch, which have yet to be put on the device.
  std::vector<std::string> stride_refusals;  ///< They hold for every backend.
};

/// `gradients` may be null. Throws std::invalid_argument, naming the tensor and the shape that it should
/// have.
LibraryCall describe_call(const TensorView& q, const TensorView& k, const TensorView& v,
                          const TensorView& out, const Gradients* gradients, const Options& options);

}  // namespace sdpa
