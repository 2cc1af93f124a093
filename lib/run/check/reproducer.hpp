// A probe as files that `run` takes.
#pragma once

#include <filesystem>

#include "run/check/finding.hpp"
#include "run/contenders/backend_spec.hpp"

namespace sdpa {

/// The probe as a plain case. If it has special inputs, they are written to `tensors_path`, which the case
/// names.
Case materialize(const Probe& probe, std::uint64_t seed, const std::filesystem::path& tensors_path);

/// Writes the finding's calls as a sweep file into `folder`, under a name that is not taken, and returns its
/// path.
std::filesystem::path write_reproducer(const CheckFinding& finding, const WorkerOptions& workers,
                                       std::uint64_t seed, const std::filesystem::path& folder);

}  // namespace sdpa
