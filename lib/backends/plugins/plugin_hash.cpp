#include "backends/plugins/plugin_hash.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "support/hash.hpp"

namespace sdpa {
namespace {

/// Each round of `ab` starts a worker, so a large library counts by its size and its start, which has the
/// build id where there is one.
constexpr std::uintmax_t large_library = 16 << 20;
constexpr std::uintmax_t library_start = 1 << 20;

void add_file(Hash& hash, const std::filesystem::path& path, std::uintmax_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 65536> block{};
  for (std::uintmax_t done = 0; done < most_bytes && file.read(block.data(), block.size()).gcount() > 0;
       done += block.size()) {
    hash.add({block.data(), static_cast<std::size_t>(file.gcount())});
  }
}

}  // namespace

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

std::string plugin_hash(const std::filesystem::path& library, const std::vector<std::string>& loaded_before) {
  Hash hash;
  add_file(hash, library, UINTMAX_MAX);
  for (const std::string& path : loaded_libraries()) {
    std::error_code ignored;
    if (std::ranges::count(loaded_before, path) > 0 || path.starts_with("/lib") ||
        path.starts_with("/usr/lib") || std::filesystem::equivalent(path, library, ignored)) {
      continue;
    }
    const std::uintmax_t size = std::filesystem::file_size(path, ignored);
    add_file(hash, path, size > large_library ? library_start : size);
    hash.add(std::to_string(size));
  }
  return hash.hex().substr(0, 8);
}

}  // namespace sdpa
