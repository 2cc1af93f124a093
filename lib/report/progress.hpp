// Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "report/style.hpp"

namespace sdpa {

class ProgressBar {
 public:
  explicit ProgressBar(bool enabled);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// `fraction` is the share of the expected time that is done. Cheap enough to call after every repetition.
  void update(double fraction, std::string_view label);
  /// Call it before printing anything else.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  bool enabled_;
  bool on_terminal_;
  bool shown_ = false;
  double first_fraction_ = -1;  ///< A resumed run does not start at zero.
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_ = start_;
};

/// An estimate: "0.4 s", "1 min 05 s", "2 h 10 min".
std::string format_duration(double seconds);

/// Such as "42%  1 min 05 s left  label", behind a bar if `with_bar`. Negative seconds are unknown.
std::string render_progress(double fraction, double seconds_left, std::string_view label, bool with_bar,
                            TerminalStyle style);

}  // namespace sdpa
