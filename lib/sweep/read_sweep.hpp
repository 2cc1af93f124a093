// Sweep files. A fault is an InputError with the file, the JSON path or line, the value and what is accepted.
#pragma once

#include <filesystem>

#include "sweep/sweep.hpp"

namespace sdpa {

/// A file, or else a preset's name.
Sweep read_sweep(const std::string& config);
/// The `quick` preset, whatever files the working folder has.
Sweep default_sweep();
/// Relative `tensors` paths start from `folder`.
Sweep parse_sweep(std::string text, std::string_view origin, const std::filesystem::path& folder);

}  // namespace sdpa
