// A Problem and its Tensors in the structs of plugin.h.
#pragma once

#include "core/placement.hpp"
#include "sdpa/plugin.h"

namespace sdpa {

/// Only the Python worker's layers know of these.
struct WorkerTensors : SdpaTensors {
  const DLTensor *x, *w_q, *w_k, *w_v, *w_out, *dx;
};

/// Owns all that an SdpaCall points to, but for the context and the data.
class PluginCall {
 public:
  PluginCall(const Problem& problem, const SdpaContext& context, DeviceId device, std::uint64_t offered);
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;

  SdpaCall* get() { return &call_; }
  /// Gives the tensors their data.
  void bind(const Tensors& tensors, void* workspace);

 private:
  std::optional<Ragged> ragged_;
  std::vector<std::int64_t> documents_;
  std::vector<Placement> places_;
  std::vector<DLTensor> described_;
  SdpaProblem problem_;
  WorkerTensors tensors_{{.size = sizeof(SdpaTensors)}};
  SdpaCall call_;
};

DLDevice to_dlpack(DeviceId device);

}  // namespace sdpa
