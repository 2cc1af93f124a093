// The Hadamard rotation of `kv_rotation`, for the inputs and the reference. The kernels have their own.
#pragma once

#include <cstdint>
#include <span>

namespace sdpa {

/// Multiplies each run of `size` values, a power of two, by Sylvester's Hadamard matrix over sqrt(size).
/// Doing it again turns them back.
void rotate_row(std::span<double> values, std::int64_t size);

}  // namespace sdpa
