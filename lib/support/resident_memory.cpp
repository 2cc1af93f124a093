#include "support/resident_memory.hpp"

#include <fstream>
#include <map>
#include <sstream>

namespace sdpa {

ResidentMemory resident_memory(const std::string& process) {
  std::map<std::string, std::int64_t> kibibytes;
  std::ifstream status("/proc/" + process + "/status");
  for (std::string line, name; std::getline(status, line);) {
    if (!line.starts_with("Vm") && !line.starts_with("Rss")) continue;
    std::istringstream words(line);
    words >> name;
    words >> kibibytes[name];
  }
  const std::int64_t files = kibibytes["RssFile:"];
  return {1024 * (kibibytes["VmRSS:"] - files), 1024 * (kibibytes["VmHWM:"] - files)};
}

bool restart_resident_peak() {
  constexpr int reset_peak = 5;
  return static_cast<bool>(std::ofstream("/proc/self/clear_refs") << reset_peak << std::flush);
}

}  // namespace sdpa
