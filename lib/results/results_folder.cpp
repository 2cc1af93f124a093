#include "results/results_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "results/conditions.hpp"
#include "results/provenance.hpp"
#include "results/read_results.hpp"
#include "results/results_csv.hpp"
#include "results/results_json.hpp"
#include "results/settings.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool is_still_linked(int descriptor, const std::filesystem::path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

// A file and not the folder itself, because NFS locks only what is open for writing.
ResultsFolder::Lock::Lock(const std::filesystem::path& folder) : path_(folder / ".lock") {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError(
        fmt::format("cannot create the folder {}: {}", in_quotes(folder.string()), error.message()));
  // The last holder may remove the file between our opening and our locking it.
  do {
    file_ = Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file_) throw_file_error("write in", folder);
    // Any other failure is a file system without locks, on which a run is still better than none.
    if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError(fmt::format("another run is writing to {}; wait for it, or choose another --out",
                                   printable(folder.string())));
    }
  } while (!is_still_linked(file_.get(), path_));
}

ResultsFolder::Lock::~Lock() { unlink(path_.c_str()); }

ResultsFolder::ResultsFolder(std::filesystem::path path, Existing existing, Results header,
                             const Implementations& implementations)
    : path_(std::move(path)), results_(std::move(header)), lock_(path_) {
  const std::filesystem::path journal = path_ / journal_name;
  const bool has_json = is_present(path_ / results_json_name);
  if ((existing == Existing::resume || existing == Existing::retry) && has_json) {
    resume(implementations, existing == Existing::retry);
  } else if (existing == Existing::replace) {
    // First, or a kill could leave the old run's rows under the new run's header.
    unlink(journal.c_str());
  } else if (has_json || is_present(path_ / results_csv_name) || is_present(journal)) {
    throw InputError(fmt::format(
        "{} already holds results; choose another --out, or pass --force to replace them{}",
        printable(path_.string()),
        has_json && results_.rows.empty() && !implementations.empty() ? " or --resume to continue them"
                                                                      : ""));
  }
  results_.complete = false;
  save();
  journal_ = Descriptor(open(journal.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (!journal_) throw_file_error("write", journal);
}

void ResultsFolder::resume(const Implementations& implementations, bool retries) {
  Results earlier = read_results(path_);
  if (retries) std::erase_if(earlier.rows, [](const Row& row) { return row.status > Status::unsupported; });
  if (!earlier.shards.empty()) {
    throw InputError(
        fmt::format("cannot resume {}, which `merge` wrote; resume its shards, and merge them again",
                    printable(path_.string())));
  }
  // The host's name is no part of this: a requeued job may land on any node of the same kind.
  auto changes = changes_within_a_run(earlier.environment, results_.environment);
  for (std::string& change : differences(settings_of(earlier), settings_of(results_))) {
    changes.push_back(change.starts_with("sweep_hash:") ? "the sweep's cases or backends"
                                                        : std::move(change));
  }
  for (const Row& row : earlier.rows) {
    const auto now = implementations.find(row.backend);
    if (now == implementations.end() || now->second == row.implementation.value_or("")) continue;
    std::string change = implementation_change(row.backend, row.implementation.value_or(""), now->second);
    if (std::ranges::find(changes, change) == changes.end()) changes.push_back(std::move(change));
  }
  if (!changes.empty()) {
    throw InputError(
        fmt::format("cannot resume {}, because these have changed:\n  {}\nChoose another --out, or pass "
                    "--force instead of --resume to start again",
                    printable(path_.string()), join(changes, "\n  ")));
  }
  results_ = std::move(earlier);
}

void ResultsFolder::add(Row row) {
  const std::string line = dump_json(row_to_json(row)) + '\n';
  results_.rows.insert(std::ranges::upper_bound(results_.rows, row.index, {}, &Row::index), std::move(row));
  if (!write_all(journal_.get(), line)) throw_file_error("write", path_ / journal_name);
  save_if_due();
}

void ResultsFolder::save_if_due() {
  if (saved_rows_ != results_.rows.size() && std::chrono::steady_clock::now() >= next_save_) save();
}

void ResultsFolder::finish(bool complete) {
  results_.complete = complete;
  save();
  journal_ = Descriptor();
  unlink((path_ / journal_name).c_str());
}

void ResultsFolder::save() {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  replace_file(path_ / results_json_name, results_to_json(results_));
  replace_file(path_ / results_csv_name, results_to_csv(results_));
  saved_rows_ = results_.rows.size();
  // Saving takes at most a twentieth of the run, so its cost stays linear in the rows.
  const auto end = Clock::now();
  next_save_ = end + std::max<Clock::duration>(std::chrono::seconds(1), 20 * (end - start));
}

}  // namespace sdpa
