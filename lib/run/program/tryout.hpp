// Runs a program unchanged and under each candidate, in turns, and compares the runs.
#pragma once

#include <array>
#include <functional>

#include "run/program/drift.hpp"
#include "run/program/observed_run.hpp"

namespace sdpa {

struct Speedup {
  double ratio = 1;
  std::optional<std::array<double, 2>> ci95;  ///< One run gives none.
};

/// From the times of the same rounds.
Speedup speedup_of(const std::vector<double>& unchanged, const std::vector<double>& candidate);

/// A figure that the runs cannot support is absent, and a note says why.
struct CandidateOutcome {
  Candidate candidate;
  bool has_failed = false;
  std::int64_t calls_routed = 0, calls_left = 0;
  std::optional<double> seconds, attention_seconds, cache_bytes;
  std::optional<Speedup> speedup;
  Drift drift;
  std::vector<std::string> notes;
};

struct Tryout {
  std::optional<double> seconds, attention_seconds, cache_bytes;  ///< Of the unchanged program.
  std::vector<CandidateOutcome> candidates;
  std::vector<std::string> notes;
};

/// The unchanged program failed, or there is nothing in it to try.
struct UnusableProgram : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TryoutPlan {
  std::vector<std::string> command;
  std::vector<Candidate> candidates;
  std::optional<int> runs;  ///< By default five, and one for a cache type.
  /// Before each run: its number from 0, how many there may be, and what it is.
  std::function<void(int number, int count, const std::string& label)> on_run;
};

/// Also throws Interrupted, and an InputError for a plugin that does not load.
Tryout try_out(const TryoutPlan& plan);

}  // namespace sdpa
