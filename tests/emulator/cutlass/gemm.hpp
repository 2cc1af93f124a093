#pragma once

#include <vector>

/// A (m by k) times B (k by n), all row-major, by CUTLASS's pipelined tensor-core GEMM on float16 inputs.
std::vector<float> cutlass_product(const std::vector<float>& a, const std::vector<float>& b, int m, int n,
                                   int k);
