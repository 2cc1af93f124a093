// From the journals of a recorded program to the cases of a sweep.
#pragma once

#include "sweep/models/journals.hpp"

namespace sdpa {

/// The real inputs of one call.
struct TensorSample {
  Json fields;
  std::string layer;
  std::filesystem::path file;
};

struct CapturedCase {
  Json fields;
  std::int64_t calls = 0;
  std::vector<TensorSample> samples;
};

/// Of all processes together, in the order in which they first came.
std::vector<CapturedCase> captured_cases(const Journals& journals);

/// Generating text makes a case of every length. Where more than `most` differ in nothing else, counting
/// each layer that has tensors, neighbours become one: the case nearest to their mean work, with all their
/// calls. Returns how many cases went.
std::size_t merge_lengths(std::vector<CapturedCase>& cases, std::size_t most);

struct CapturedSweep {
  std::vector<Json> cases;
  /// From the name that a case has for its tensors to the file that has them now.
  std::map<std::string, std::filesystem::path> files;
};

/// A case with tensors becomes one for each layer, and they share its calls.
CapturedSweep sweep_cases(const std::vector<CapturedCase>& cases);

/// The files in `folder` under the names that a capture's tensors have.
std::vector<std::filesystem::path> captured_tensor_files(const std::filesystem::path& folder);

}  // namespace sdpa
