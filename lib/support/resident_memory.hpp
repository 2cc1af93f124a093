// The memory that a process really holds, less the pages of files, which are libraries' code.
#pragma once

#include <cstdint>
#include <string>

namespace sdpa {

struct ResidentMemory {
  std::int64_t now = 0;
  std::int64_t peak = 0;  ///< Zero if the system does not tell.
};

/// `process` is a process's number, or "self".
ResidentMemory resident_memory(const std::string& process = "self");
/// False if the system does not allow it.
bool restart_resident_peak();

}  // namespace sdpa
