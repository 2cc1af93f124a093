#include "core/errors.hpp"
#include "device/cuda/cuda_device.hpp"

namespace sdpa {
namespace {

constexpr const char* reason = "this build has no CUDA support";

}  // namespace

int cuda_device_count() { throw InputError(reason); }

std::unique_ptr<Device> open_cuda_device(int /*index*/, ThreadPool& /*host_threads*/,
                                         std::optional<void*> /*stream*/) {
  throw InputError(reason);
}

}  // namespace sdpa
