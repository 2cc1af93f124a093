// The one way into a user's program, for capture, apply and try.
#pragma once

#include "results/cache_costs.hpp"
#include "run/backend_names.hpp"
#include "support/foreground.hpp"
#include "support/scratch_folder.hpp"
#include "sweep/models/journals.hpp"

namespace sdpa {

/// What is to compute a program's attention.
struct Candidate {
  std::string backends;  ///< Names in order of priority, unless there is a plugin.
  std::optional<PluginArgument> plugin;
  std::optional<CacheForm> cache;

  /// Never a path.
  std::string name() const;
  std::string label() const { return name() + (cache ? " " + cache->name() : ""); }
};

/// Throw an InputError for what cannot run inside a program.
Candidate backend_candidate(const std::string& names);
Candidate plugin_candidate(const std::string& argument);

/// As sdpa_capture/session.py reads them.
Json request_to_record(bool keeps_tensors, bool keeps_every_length);
Json request_to_route(const Candidate& candidate, bool measures);
/// For the time and the outputs of the program's modules, with its attention left alone.
Json request_to_time();

enum class ProgramOutput : std::uint8_t { shown, kept };

/// One run to its end. The files that its journals name go with this object.
class ObservedRun {
 public:
  /// They are under `parent`, if that is given. Throws an InputError if the program cannot be started.
  ObservedRun(const std::vector<std::string>& command, const Json& request, ProgramOutput output,
              const std::filesystem::path& parent = {});

  const ProgramEnding& ending() const { return ending_; }
  const Journals& journals() const { return journals_; }
  /// Throws an InputError if the request could not be carried out, as when its plugin does not load.
  void check_request() const;
  /// Of the standard error, if that was kept.
  std::string last_error_lines() const;
  /// "N calls: REASON" for those that were not recorded or routed, the most first.
  std::vector<std::string> reasons_for_calls_left() const;

 private:
  ScratchFolder folder_;
  ProgramEnding ending_;
  Journals journals_;
};

inline constexpr const char* no_attention_seen =
    "no attention call was seen. Those of PyTorch are, in any Python that heeds PYTHONPATH, which -I and -E "
    "do not";

}  // namespace sdpa
