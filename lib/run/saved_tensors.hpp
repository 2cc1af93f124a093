// The files under a results folder's tensors/: their names, and when they may go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace sdpa {

/// Relative to the results folder.
std::string tensors_file_name(std::int64_t row_index, std::string backend);

/// Throws an InputError if one of `inputs` is where a run into `folder` saves its tensors.
void refuse_inputs_among_saved(const std::filesystem::path& folder, const std::set<std::string>& inputs);

/// What the run that is now in `folder` saved there, but for `inputs`. Nothing if its results are unreadable.
std::vector<std::filesystem::path> earlier_tensors(const std::filesystem::path& folder,
                                                   const std::set<std::string>& inputs);

/// Throws an InputError if the folder has a file that one of these backends' tensors would replace.
void refuse_tensors_in_the_way(const std::filesystem::path& folder, const std::vector<std::string>& backends);

}  // namespace sdpa
