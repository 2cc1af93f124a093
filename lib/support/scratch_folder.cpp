#include "support/scratch_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "support/errors.hpp"
#include "support/hash.hpp"

namespace sdpa {
namespace {

/// A lock need not show on another machine, so each leaves the folders of the others alone.
std::string scratch_prefix() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  Hash hash;
  hash.add(host.data());
  return fmt::format("sdpa-bench-scratch-{}-", hash.hex().substr(0, 8));
}

std::filesystem::path or_temporary(const std::filesystem::path& parent) {
  std::error_code no_folder;
  const std::filesystem::path folder =
      parent.empty() ? std::filesystem::temp_directory_path(no_folder) : parent;
  return no_folder ? "." : folder;
}

Descriptor open_folder(const std::filesystem::path& folder) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

void remove_abandoned_scratch_folders(const std::filesystem::path& parent) {
  const std::string prefix = scratch_prefix();
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(or_temporary(parent), ignored), end; entry != end;
       entry.increment(ignored)) {
    if (!entry->path().filename().string().starts_with(prefix)) continue;
    if (const Descriptor folder = open_folder(entry->path());
        folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0)
      std::filesystem::remove_all(entry->path(), ignored);
  }
}

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  if (!parent.empty()) remove_abandoned_scratch_folders(parent);
  // Another process may take it for abandoned before it is locked.
  while (path_.empty() || access(path_.c_str(), F_OK) != 0) {
    std::string path = std::filesystem::absolute(or_temporary(parent) / (scratch_prefix() + "XXXXXX"));
    if (mkdtemp(path.data()) == nullptr) throw_file_error("create", path);
    path_ = path;
    lock_ = open_folder(path_);
    flock(lock_.get(), LOCK_EX);
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::unique_ptr<ScratchFolder> scratch_folder_if_possible() try {
  return std::make_unique<ScratchFolder>();
} catch (const InputError&) {
  return nullptr;
}

}  // namespace sdpa
