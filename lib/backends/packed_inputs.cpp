#include "backends/packed_inputs.hpp"

#include "core/placement.hpp"

namespace sdpa {
namespace {

std::vector<TensorSpec> strided_inputs(const Problem& problem) {
  std::vector<TensorSpec> specs;
  if (problem.view != View::strided) return specs;
  for (const Placement& tensor : placements(problem, DeviceKind::cpu)) {
    // The kernels take a mask with any strides.
    if (tensor.strides[3] != 1 && tensor.spec.member != &Tensors::mask) specs.push_back(tensor.spec);
  }
  return specs;
}

}  // namespace

std::int64_t PackedInputs::bytes_for(const Problem& problem) {
  return static_cast<std::int64_t>(total_bytes(strided_inputs(problem)));
}

PackedInputs::PackedInputs(const Problem& problem, Device& device)
    : pool_(device.host_threads()), copies_(strided_inputs(problem)) {
  for (TensorSpec& spec : copies_) {
    // K comes just before a V that lies in it.
    if (!spec.lies_in_k) buffers_.push_back(device.allocate(byte_size(spec.view)));
    spec.view.data = buffers_.back().get();
  }
}

Tensors PackedInputs::copy(const Tensors& given) const {
  Tensors packed = given;
  for (const TensorSpec& spec : copies_) {
    if (!spec.lies_in_k) copy_tensor(given.*spec.member, spec.view, pool_);
    packed.*spec.member = spec.view;
  }
  return packed;
}

}  // namespace sdpa
