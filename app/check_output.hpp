// What `check` prints.
#pragma once

#include <filesystem>

#include "report/style.hpp"
#include "run/check/checker.hpp"

namespace sdpa::app {

struct Reproducer {
  std::filesystem::path file;
  std::string command;
};

struct CheckedBackend {
  CheckReport report;
  std::vector<std::optional<Reproducer>> reproducers;  ///< One for each finding.
  bool is_good = false;
};

/// The id, and what is special about its inputs.
std::string probe_label(const Probe& probe);
std::string render_check(const CheckedBackend& checked, TerminalStyle style);
std::string checks_to_json(const std::vector<CheckedBackend>& backends);

}  // namespace sdpa::app
