// A large matrix product on the attention kernels' own inner loop.
#pragma once

#include "kernels/common/matrix_product.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sdpa::kernels::cpu {

/// As a Kernel's.
std::int64_t product_workspace(const MatrixProduct& product, int threads);
void multiply_matrices(const MatrixProduct& product, void* workspace, const Workers& workers);

}  // namespace sdpa::kernels::cpu
