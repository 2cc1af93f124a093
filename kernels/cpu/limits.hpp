// What this machine can do at best, measured on the caller's threads with the current instruction set.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace sdpa::kernels::cpu {

/// Operations a second of the fastest multiply-add that may serve this element type. For the half types that
/// is float32, a bfloat16 dot product or an int16 one. Takes about 40 ms for each.
double peak_flops(Element element, const Workers& workers);

/// Bytes a second read from a buffer of this size, again and again. Sizes above 256 MiB are measured at that
/// size, which can only flatter the memory. Takes about 40 ms, plus the time to fill the buffer.
double peak_bytes_per_second(std::int64_t working_set_bytes, const Workers& workers);

}  // namespace sdpa::kernels::cpu
