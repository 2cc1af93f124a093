#include "flash_on_device.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sdpa::test {

std::uint64_t flash_features() { return SDPA_CPU | SDPA_FLOAT32; }

std::int64_t flash_workspace(const kernels::Shape& shape, const SdpaContext& context) {
  return kernels::cpu::flash().forward_workspace(shape, context.threads);
}

void flash_forward(const kernels::ForwardParams& params, void* workspace, const SdpaContext& context) {
  using Body = kernels::cpu::Workers::Body;
  const auto task = [](void* data, std::int64_t index, std::int32_t thread) {
    (*static_cast<Body*>(data))(index, thread);
  };
  const auto run_all = [&](std::int64_t tasks, const Body& body) {
    context.parallel_for(&context, tasks, task, const_cast<Body*>(&body));
  };
  kernels::cpu::flash().forward(params, workspace, {context.threads, run_all});
}

}  // namespace sdpa::test
