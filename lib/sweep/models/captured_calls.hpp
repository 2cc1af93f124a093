// From the journals that sdpa_capture writes to the cases of a sweep.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"

namespace sdpa {

struct CapturedCalls {
  std::vector<Json> cases;  ///< Each with its `calls`, in the order in which they first came.
  std::vector<std::string> notes;
  std::string python;  ///< The interpreter that made them.
  bool on_cuda = false;
};

/// Of all processes together.
CapturedCalls read_captured_calls(const std::filesystem::path& folder);

/// Generating text makes a case of every length. Where more than `most` differ in nothing else, neighbours
/// become one: the case nearest to their mean work, with all their calls. Returns how many cases went.
std::size_t merge_lengths(std::vector<Json>& cases, std::size_t most);

/// Moves the tensors that the cases name into `folder`/tensors, and leaves the kind of mask to the file.
void keep_tensors(std::vector<Json>& cases, const std::filesystem::path& from,
                  const std::filesystem::path& folder);

}  // namespace sdpa
