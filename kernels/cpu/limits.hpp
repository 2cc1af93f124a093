// What this machine can do at best, measured on the caller's threads with the current instruction set.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace sdpa::kernels::cpu {

/// Operations a second of the multiply-add that serves this element type: float32 for the half types, or the
/// bfloat16 dot product where the processor has a faster one. Takes about 40 ms.
double peak_flops(Element element, const Workers& workers);

/// Bytes a second read from a buffer of this size, again and again. Sizes above 256 MiB are measured at that
/// size, which can only flatter the memory. Takes about 40 ms, plus the time to fill the buffer.
double peak_bytes_per_second(std::int64_t working_set_bytes, const Workers& workers);

}  // namespace sdpa::kernels::cpu
