#include "support/private_text.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <vector>

namespace sdpa {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t shortest_secret = 8;

fs::path normal_folder(const fs::path& folder) { return (folder.lexically_normal() / "").parent_path(); }

fs::path home_folder() {
  const char* const home = std::getenv("HOME");
  return home != nullptr && *home == '/' && home[1] != '\0' ? normal_folder(home) : fs::path();
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return folder.has_relative_path() && !relative.empty() && *relative.begin() != "..";
}

bool is_system_path(const fs::path& path) {
  return std::ranges::any_of(std::array{"/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr"},
                             [&](const char* folder) { return lies_in(path, folder); });
}

/// A folder's name may have spaces in it, so the path goes on for as long as it names folders that exist.
std::size_t end_of_path(const std::string& text, std::size_t start) {
  constexpr const char* ends = " \t\r\n\"'`,:;()[]<>";
  std::size_t end = std::min(text.find_first_of(ends, start), text.size());
  const std::size_t limit = std::min({text.find('\n', start), start + PATH_MAX, text.size()});
  for (std::size_t slash = text.find('/', end); slash < limit;
       slash = text.find('/', std::max(end, slash + 1))) {
    std::error_code unknown;
    if (!fs::is_directory(text.substr(start, slash - start), unknown)) break;
    end = std::min(text.find_first_of(ends, slash), text.size());
  }
  return end;
}

}  // namespace

std::string shareable_path(const std::string& path) {
  const fs::path given = fs::path(path).lexically_normal();
  if (!given.is_absolute()) return path;
  std::error_code unknown;
  const fs::path here = fs::current_path(unknown), home = home_folder();
  if (!home.empty() && normal_folder(given) == home) return "~";
  if (lies_in(given, home) && !lies_in(here, home)) return "~" / given.lexically_relative(home);
  if (lies_in(given, here) || lies_in(given, home)) return given.lexically_relative(here);
  return normal_folder(given).filename();
}

std::string without_private_paths(std::string text) {
  for (std::size_t start = text.find('/'); start != std::string::npos; start = text.find('/', start + 1)) {
    if (start > 0 && std::string_view(" \t\n\"'`=:,([<").find(text[start - 1]) == std::string_view::npos)
      continue;
    const std::string path = text.substr(start, end_of_path(text, start) - start);
    // Not a division, and not the rest of a URL.
    if (path.find('/', 1) == std::string::npos || path.starts_with("//") || is_system_path(path)) continue;
    // Which package a frame is in matters, and where that is installed does not.
    const std::size_t packages = path.rfind("-packages/");
    std::string shorter = packages == std::string::npos ? shareable_path(path) : path.substr(packages + 10);
    text.replace(start, path.size(), shorter);
    start += shorter.size();
  }
  return text;
}

std::string without_private_text(std::string text) {
  text = without_private_paths(std::move(text));
  for (char* const* variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    const std::size_t sign = entry.find('=');
    const std::string_view value = entry.substr(sign + 1);
    if (sign == std::string_view::npos || value.size() < shortest_secret || value.starts_with('/')) continue;
    const std::string name = '$' + std::string(entry.substr(0, sign));
    for (std::size_t at = text.find(value); at != std::string::npos; at = text.find(value, at + name.size()))
      text.replace(at, value.size(), name);
  }
  return text;
}

}  // namespace sdpa
