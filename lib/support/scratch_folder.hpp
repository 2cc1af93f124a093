// Temporary folders, which do not outlast the next run even if their owner is killed.
#pragma once

#include <memory>

#include "support/files.hpp"

namespace sdpa {

/// A new folder among the temporary files, which goes with this object.
class ScratchFolder {
 public:
  /// Under `parent`, if that is given, so that its files can be moved there.
  explicit ScratchFolder(const std::filesystem::path& parent = {});
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

/// For files that only save time. Null where none can be made, as in a read-only container.
std::unique_ptr<ScratchFolder> scratch_folder_if_possible();

/// Those whose process has ended, under `parent` or else among the temporary files.
void remove_abandoned_scratch_folders(const std::filesystem::path& parent = {});

}  // namespace sdpa
