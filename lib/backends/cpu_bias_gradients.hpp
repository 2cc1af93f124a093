// bias_grad on the CPU: math gives a gradient for each score, and those that share a bias are added up.
#pragma once

#include "core/device.hpp"
#include "core/tensors.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sdpa {

class CpuBiasGradients {
 public:
  /// INT64_MAX if that overflows.
  static std::int64_t bytes_for(const Problem& problem);

  CpuBiasGradients(const Problem& problem, Device& device);

  /// math's whole backward pass, with dmask and dsinks.
  void run(const kernels::BackwardParams& params, void* workspace, const Tensors& tensors) const;

 private:
  void write_mask_row(const TensorView& dmask, std::int64_t row) const;
  void write_sinks(const TensorView& dsinks) const;

  Problem problem_;
  ThreadPool& pool_;
  Buffer memory_;
  kernels::cpu::BiasGradients parts_;
};

}  // namespace sdpa
