// The flags that `run` shares with the other commands that measure, and what they resolve to.
#pragma once

#include "app/case_arguments.hpp"
#include "report/messages.hpp"
#include "run/run_config.hpp"

namespace sdpa::app {

/// The flags write into this object, so it must stay where it is.
class SweepArguments {
 public:
  /// The sweep, the case fields and --filter.
  void add_case_flags(Arguments& arguments);
  /// --backends, and the plugins with their options.
  void add_backend_list(Arguments& arguments,
                        const std::string& usual = "flash,efficient,math and any plugins");
  void add_mask_function(Arguments& arguments);
  void add_label(Arguments& arguments);
  /// --device, --threads and the rest of where and how backends run.
  void add_worker_flags(Arguments& arguments);
  /// --warmup, --iterations, --repetitions, --cache and the like.
  void add_timing_flags(Arguments& arguments);

  /// Whether the command line gave the sweep setting of this name.
  bool flagged(std::string_view setting) const;

  /// The cases that were given, or the `quick` preset.
  Sweep read_config() const;
  /// Throws an InputError for anything amiss.
  Setup resolve() const { return resolve(read_config()); }
  /// For a command that brings its own cases, or runs other `backends` than the sweep's.
  Setup resolve(Sweep given, const std::vector<std::string>& backends = {}) const;

  CaseArguments cases;
  bool quiet = false;

 private:
  void add_setting(Arguments& arguments, const std::string& flag, const std::string& placeholder,
                   const std::string& help);

  std::vector<std::pair<const Setting*, std::string>> settings_;
  std::vector<std::string> contenders_;
  RunConfig config_;
};

/// On standard output. Goes on if that is closed, since the results are worth more than the table.
void show(const std::string& text);

}  // namespace sdpa::app
