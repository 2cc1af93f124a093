#include "support/host.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <vector>

#include "support/text.hpp"

namespace sdpa {
namespace {

/// What follows `key` on the first line that starts with it.
std::string system_value(const std::string& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(" \t:", key.size());
    return start == std::string::npos ? "" : line.substr(start);
  }
  return "";
}

std::optional<std::int64_t> system_number(const std::string& path, std::string_view key = "") {
  const std::string value = system_value(path, key);
  return parse_integer(value.substr(0, value.find_first_not_of("0123456789")));
}

std::vector<std::string> processor_folders() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::string> folders;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) folders.push_back(fmt::format("/sys/devices/system/cpu/cpu{}", cpu));
  }
  return folders;
}

/// This process's control group and its ancestors, in version 2's tree and in version 1's for the controller.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    const auto controllers = split(line.substr(first + 1, second - first - 1), ',');
    if (!controllers.empty() && std::ranges::find(controllers, controller) == controllers.end()) continue;
    folders.push_back(controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller);
    for (const std::string& part : split(line.substr(second + 1), '/')) {
      folders.push_back(fmt::format("{}/{}", folders.back(), part));
    }
  }
  return folders;
}

}  // namespace

std::string processor_name() {
  if (auto name = system_value("/proc/cpuinfo", "model name"); !name.empty()) return std::string(trim(name));
  utsname system{};
  uname(&system);
  return fmt::format("{} implementer {} part {}", system.machine,
                     system_value("/proc/cpuinfo", "CPU implementer"),
                     system_value("/proc/cpuinfo", "CPU part"));
}

std::string processor_generation() {
  const std::string family = system_value("/proc/cpuinfo", "cpu family");
  if (family.empty()) return "";
  return fmt::format("family {} model {}", family, system_value("/proc/cpuinfo", "model\t"));
}

std::string operating_system() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

int usable_cores() {
  std::set<std::string> cores;
  for (const std::string& folder : processor_folders()) {
    const std::string siblings = system_value(folder + "/topology/thread_siblings_list");
    cores.insert(siblings.empty() ? folder : siblings);
  }
  auto count = static_cast<std::int64_t>(cores.size());
  for (const std::string& group : control_groups("cpu")) {
    auto quota = system_number(group + "/cpu.cfs_quota_us");
    auto period = system_number(group + "/cpu.cfs_period_us");
    if (const auto both = split(system_value(group + "/cpu.max"), ' '); both.size() == 2) {
      quota = parse_integer(both[0]);
      period = parse_integer(both[1]);
    }
    if (quota && period > 0) count = std::min(count, *quota / *period);
  }
  return static_cast<int>(std::max<std::int64_t>(count, 1));
}

std::int64_t total_cache_bytes() {
  std::set<std::string> seen;
  std::int64_t total = 0;
  for (const std::string& folder : processor_folders()) {
    for (int index = 0;; ++index) {
      const std::string cache = fmt::format("{}/cache/index{}/", folder, index);
      const auto kibibytes = system_number(cache + "size");
      if (!kibibytes) break;
      const bool is_new =
          seen.insert(fmt::format("{} {}", index, system_value(cache + "shared_cpu_list"))).second;
      if (is_new && system_value(cache + "type") != "Instruction") total += *kibibytes * 1024;
    }
  }
  constexpr std::int64_t assumed_when_hidden = std::int64_t{64} << 20;
  return total > 0 ? total : assumed_when_hidden;
}

std::int64_t free_in_control_group(const std::string& folder) {
  std::int64_t limit = INT64_MAX;
  // Above memory.high nothing is killed, but the process is stalled, and its times mean nothing.
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"})
    limit = std::min(limit, system_number(folder + name).value_or(INT64_MAX));
  // Cached files are given back on demand. Shared memory is listed among them, and is not.
  const auto used = [&](const char* key) { return system_number(folder + "/memory.stat", key); };
  if (const auto anonymous = used("anon ")) return limit - *anonymous - used("shmem ").value_or(0);
  return limit - used("total_rss ").value_or(0) - used("total_shmem ").value_or(0);
}

std::int64_t free_machine_memory() {
  std::int64_t bytes = system_number("/proc/meminfo", "MemAvailable").value_or(INT64_MAX / 1024) * 1024;
  for (const std::string& group : control_groups("memory"))
    bytes = std::min(bytes, free_in_control_group(group));
  return std::max<std::int64_t>(bytes, 0);
}

std::int64_t free_host_memory() {
  std::int64_t bytes = free_machine_memory();
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const std::int64_t mapped = system_number("/proc/self/status", "VmSize").value_or(0) * 1024;
    bytes = std::min(bytes, static_cast<std::int64_t>(limit.rlim_cur) - mapped);
  }
  return std::max<std::int64_t>(bytes, 0);
}

}  // namespace sdpa
