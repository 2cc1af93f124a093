#include "report/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "report/messages.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

bool can_redraw() {
  const char* const terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

std::string format_duration(double seconds) {
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  const auto whole = std::llround(std::min(seconds, 1e15));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole % 3600 / 60);
}

std::string render_progress(double fraction, double seconds_left, std::string_view label, bool with_bar,
                            TerminalStyle style) {
  const int cells = with_bar ? std::min(24, style.width / 4) : 0;
  std::string done;
  std::string rest;
  for (int cell = 0; cell < cells; ++cell) (cell + 0.5 < fraction* cells ? done += "━" : rest += "─");
  const std::string text =
      fmt::format("{:3.0f}%  {}{}", std::floor(100 * fraction),
                  seconds_left < 0 ? "" : format_duration(seconds_left) + " left  ", label);
  // A line that reaches the last column would wrap, and could not be erased.
  return paint(done, Tone::good, style) + paint(rest, Tone::faint, style) + (with_bar ? " " : "") +
         shorten(text, style.width - cells - 2);
}

ProgressBar::ProgressBar(bool enabled) : enabled_(enabled), on_terminal_(can_redraw()) {}

void ProgressBar::update(double fraction, std::string_view label) {
  using namespace std::chrono_literals;
  fraction = fraction > 0 ? std::min(fraction, 1.0) : 0;
  if (first_fraction_ < 0) first_fraction_ = fraction;
  const auto now = Clock::now();
  const bool due =
      on_terminal_ || has_message_channel() ? !shown_ || now - last_ >= 100ms : now - last_ >= 15s;
  if (!enabled_ || !due) return;
  last_ = now;

  const double elapsed = std::chrono::duration<double>(now - start_).count();
  const double advance = fraction - first_fraction_;
  const double seconds_left = advance > 0 && elapsed > 1 ? elapsed * (1 - fraction) / advance : -1;
  if (has_message_channel()) {
    shown_ = true;
    return send_progress(fraction, seconds_left < 0 ? std::nullopt : std::optional(seconds_left),
                         printable(label));
  }
  const std::string line =
      render_progress(fraction, seconds_left, label, on_terminal_, style_of(STDERR_FILENO));
  write_all(STDERR_FILENO, on_terminal_ ? "\r" + line + "\x1b[K" : line + "\n");
  shown_ = on_terminal_;
}

void ProgressBar::clear() {
  if (shown_ && !has_message_channel()) write_all(STDERR_FILENO, "\r\x1b[K");
  shown_ = false;
}

}  // namespace sdpa
