// The reference's rows go from the first worker of a case to the others through a file.
#pragma once

#include <filesystem>

#include "reference/judge.hpp"

namespace sdpa {

/// `inputs` is a fingerprint of their values.
std::filesystem::path reference_file(const std::filesystem::path& folder, const Case& item,
                                     const JudgeOptions& options, std::uint64_t inputs);

/// Takes the rows from the file if it is there, and else leaves them in it. If either fails, the next worker
/// only has to compute them again.
Judgement judge_with_shared_rows(OutputJudge& judge, const std::filesystem::path& file);

}  // namespace sdpa
