#include "support/resources.hpp"

namespace sdpa {

std::optional<std::filesystem::path> resource_path(const std::filesystem::path& name) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  // Never relative to the working folder, where anyone may have left a library.
  if (folder.empty()) return std::nullopt;
  for (const std::filesystem::path& prefix : {folder, folder.parent_path()}) {
    if (auto path = prefix / "lib/sdpa-bench" / name; std::filesystem::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

}  // namespace sdpa
