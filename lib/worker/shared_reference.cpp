#include "worker/shared_reference.hpp"

#include <fmt/format.h>

#include <fstream>

#include "support/hash.hpp"

namespace sdpa {

std::filesystem::path reference_file(const std::filesystem::path& folder, const Case& item,
                                     const JudgeOptions& options, std::uint64_t inputs) {
  Hash hash;
  hash.add(fmt::format("{} {} {} {} {}", case_id(item), static_cast<int>(options.device),
                       static_cast<int>(options.depth), options.seed, inputs));
  return folder / hash.hex();
}

Judgement judge_with_shared_rows(OutputJudge& judge, const std::filesystem::path& file) {
  std::error_code missing;
  if (const std::uintmax_t bytes = std::filesystem::file_size(file, missing); !missing) {
    std::vector<double> rows(bytes / sizeof(double));
    std::ifstream stream(file, std::ios::binary);
    if (stream.read(reinterpret_cast<char*>(rows.data()), std::ssize(std::as_bytes(std::span(rows)))))
      judge.adopt(std::move(rows));
    return judge.judge();
  }
  Judgement judgement = judge.judge();
  const auto bytes = std::as_bytes(std::span(judge.kept()));
  if (!bytes.empty())
    std::ofstream(file, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  return judgement;
}

}  // namespace sdpa
