#pragma once

#include "emulator/machine/program.hpp"
#include "emulator/ptx/module.hpp"

namespace sdpa::emulator {

class GlobalMemory;

/// Throws a Fault if the kernel holds an instruction that the emulator lacks, whether it would run or not.
Program decode_kernel(Module& module, Token name, GlobalMemory& memory);

}  // namespace sdpa::emulator
