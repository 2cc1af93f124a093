#include "app/gate.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "core/field_value.hpp"
#include "report/messages.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace sdpa::app {

void Gate::add_threshold(Arguments& arguments) {
  arguments.value("--threshold", "PERCENT", "The slowdown that is still accepted (default 5%)",
                  [this](const std::string& text) { options.threshold = parse_threshold(text); });
}

void Gate::add_format_and_strict(Arguments& arguments) {
  arguments.value("--format", "FORMAT", "table (default), json, markdown or junit",
                  [this](const std::string& text) {
                    format = static_cast<ComparisonFormat>(as_choice(text, comparison_format_names()));
                  });
  arguments.flag("--strict", "Fail on a row that is inconclusive, or not ok, too", options.strict);
}

Exit Gate::conclude(const Comparison& comparison) const {
  fmt::print("{}", render_comparison(comparison, format, style_of(STDOUT_FILENO)));
  std::fflush(stdout);
  for (const std::string& warning : comparison.warnings) warn(printable(warning));
  if (const std::size_t count = comparison.count(Verdict::inconclusive); count > 0 && !comparison.strict) {
    warn(fmt::format("{} inconclusive, so a regression could be hiding; --strict makes that a failure",
                     count_of(count, "row") + (count == 1 ? " is" : " are")));
  }
  const Outcome outcome = comparison.outcome();
  if (outcome == Outcome::undecided) return Exit::undecided;
  return outcome == Outcome::pass ? Exit::success : Exit::check_failed;
}

}  // namespace sdpa::app
