#include "backends/cpu_launcher.hpp"

#include "kernels/cpu/projection.hpp"

namespace sdpa {
namespace {

class CpuLauncher final : public Launcher {
 public:
  explicit CpuLauncher(const kernels::cpu::Kernel& kernel) : kernel_(kernel) {}

  std::string description(const Device& /*device*/) const override {
    return kernels::cpu::current_instruction_set();
  }

  std::int64_t forward_workspace(const kernels::Shape& shape, const Device& device) const override {
    const int threads = device.host_threads().size();
    return shape.kv_rotation ? rotated_workspace(kernel_, shape, threads)
                             : kernel_.forward_workspace(shape, threads);
  }
  std::int64_t backward_workspace(const kernels::Shape& shape, const Device& device) const override {
    return kernel_.backward_workspace(shape, device.host_threads().size());
  }
  void forward(const kernels::ForwardParams& params, void* workspace, Device& device) override {
    if (params.shape.kv_rotation)
      return rotated_forward(kernel_, params, workspace, workers_of(device.host_threads()));
    kernel_.forward(params, workspace, workers_of(device.host_threads()));
  }
  void backward(const kernels::BackwardParams& params, void* workspace, Device& device) override {
    kernel_.backward(params, workspace, workers_of(device.host_threads()));
  }
  std::int64_t product_workspace(const kernels::MatrixProduct& product, const Device& device) const override {
    return kernels::cpu::product_workspace(product, device.host_threads().size());
  }
  void multiply(const kernels::MatrixProduct& product, void* workspace, Device& device) override {
    kernels::cpu::multiply_matrices(product, workspace, workers_of(device.host_threads()));
  }

 private:
  kernels::cpu::Kernel kernel_;
};

}  // namespace

std::unique_ptr<Launcher> make_cpu_launcher(Backend backend) {
  constexpr std::array entry_points{kernels::cpu::flash, kernels::cpu::efficient, kernels::cpu::math};
  return std::make_unique<CpuLauncher>(entry_points.at(static_cast<std::size_t>(backend))());
}

kernels::cpu::Workers workers_of(ThreadPool& pool) {
  return {pool.size(), [&pool](std::int64_t tasks, const ThreadPool::Body& body) { pool.run(tasks, body); }};
}

}  // namespace sdpa
