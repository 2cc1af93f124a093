#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sdpa {

/// A worker has a process group of its own, leaves no core file, and is killed when the calling thread ends.
enum class ChildRole : std::uint8_t { worker, users_program };

/// `descriptors` maps the child's numbers, all below 10, to ours.
/// Throws an InputError if it cannot be run.
pid_t spawn(const std::vector<std::string>& command, const std::map<int, int>& descriptors,
            ChildRole role = ChildRole::worker);

struct CommandOutput {
  std::string text;  ///< Trimmed. Empty unless it succeeded.
  std::string errors;
};

/// Runs a command to its end. A program that is missing is one that fails.
CommandOutput output_of(const std::vector<std::string>& command);

}  // namespace sdpa
