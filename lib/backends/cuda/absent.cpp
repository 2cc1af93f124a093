#include "backends/cuda/cuda_launcher.hpp"
#include "core/errors.hpp"

namespace sdpa {

std::unique_ptr<Launcher> make_cuda_launcher(Backend /*backend*/) {
  throw InputError("this build has no CUDA support");
}

}  // namespace sdpa
