#include "architecture_probe.hpp"

namespace sdpa::test {

__global__ void architecture_probe(int* result) {
#ifdef __CUDA_ARCH__
  *result = __CUDA_ARCH__ / 10;
#endif
}

void write_architecture(int* on_device) { architecture_probe<<<1, 1>>>(on_device); }

}  // namespace sdpa::test
