// The folder that a run writes. Whenever the run dies, its finished rows can be read back.
#pragma once

#include <chrono>
#include <filesystem>

#include "results/results.hpp"
#include "support/files.hpp"

namespace sdpa {

class ResultsFolder {
 public:
  /// What to do about results that are already there. `retry` resumes without the rows that are neither `ok`
  /// nor `unsupported`.
  enum class Existing : std::uint8_t { refuse, replace, resume, retry };
  /// Each backend's `implementation`, by its name; empty for one that is not available.
  using Implementations = std::map<std::string, std::string>;

  /// Creates and locks the folder, and writes the first files. Throws an InputError, with earlier results
  /// untouched, if it cannot, or if `resume` finds another config or machine than `header`'s, or a row of
  /// another implementation.
  ResultsFolder(std::filesystem::path path, Existing existing, Results header,
                const Implementations& implementations = {});

  /// Journals the row at once, and keeps the rows in the order of their indices.
  void add(Row row);
  /// Rewrites the JSON and the CSV if they lack rows and it is time. `add` does so too; call this between
  /// the repetitions of a long case.
  void save_if_due();
  /// Writes the final files. No row may be added afterwards.
  void finish(bool complete);

  /// After `resume`, it starts with the finished rows.
  const Results& results() const { return results_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  /// Held until the process ends, however it ends.
  class Lock {
   public:
    explicit Lock(const std::filesystem::path& folder);
    ~Lock();

   private:
    std::filesystem::path path_;
    Descriptor file_;
  };

  void resume(const Implementations& implementations, bool retries);
  void save();

  std::filesystem::path path_;
  Results results_;
  Lock lock_;
  Descriptor journal_;
  std::size_t saved_rows_ = 0;
  std::chrono::steady_clock::time_point next_save_;
};

}  // namespace sdpa
