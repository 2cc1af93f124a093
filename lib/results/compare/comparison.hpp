// What `compare` and `ab` find, and the rules that they share.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/row.hpp"

namespace sdpa {

/// `added` is written "new".
enum class Verdict : std::uint8_t {
  same,
  faster,
  slower,
  inconclusive,
  less_accurate,
  broken,
  missing,
  added
};

const std::string& name_of(Verdict verdict);
bool fails(Verdict verdict, bool strict);

/// Of a whole gate. It is `undecided` if no row failed, but a regression may well be there.
enum class Outcome : std::uint8_t { pass, fail, undecided };
const std::string& name_of(Outcome outcome);

/// A bound on the chance of any false `slower` in a whole sweep of unchanged code, whatever the threshold.
constexpr double false_alarm_rate = 0.05;

/// A ratio that no noise explains, if every piece of evidence shows it on top of the threshold.
constexpr double overwhelming_ratio = 1.5;

/// What the times say. A ratio is new time over base time.
struct Finding {
  Verdict verdict = Verdict::inconclusive;
  std::optional<double> ratio;
  std::optional<std::array<double, 2>> ci95;
  std::string note;  ///< Why, or what would settle it.
  /// The typical times that the ratio is of, in milliseconds.
  std::optional<std::array<double, 2>> times_ms;
  std::vector<double> round_ratios;  ///< The evidence of `ab`.

  void add_note(const std::string& text) { note += (note.empty() ? "" : "; ") + text; }
};

struct ComparedRow {
  std::string id;
  std::string name;
  std::string backend;
  std::optional<double> base_ms;
  std::optional<double> new_ms;
  Finding finding;
  Status new_status = Status::ok;  ///< Stays so where the new side lacks the row.
  bool ran_on_both = false;
};

struct Comparison {
  std::string base_label;
  std::string new_label;
  double threshold = 0.05;
  bool strict = false;
  std::vector<ComparedRow> rows;
  std::vector<std::string> warnings;

  /// A failure on the new side becomes `broken`, and under `strict` so does a refusal.
  void add(ComparedRow row);
  std::size_t count(Verdict verdict) const;
  /// Without this the gate has checked nothing, and fails.
  bool compared_any() const;
  /// Whether every row that ran on both sides is inconclusive.
  bool decided_nothing() const;
  /// The inconclusive rows that look overwhelmingly slower, and slower than the threshold allows.
  std::size_t count_suspects() const;
  Outcome outcome() const;
};

/// What the user, and not the kernel, allows the new side.
struct Allowance {
  double threshold = 0.05;
  bool has_tolerance = false;
};

/// A row with its names and its finding by status and accuracy, which overrules `by_time`.
ComparedRow compare_rows(const Row& base, const Row& next, Finding by_time, Allowance allowance);

/// From "5%" or "0.05". Throws an InputError.
double parse_threshold(const std::string& text);

}  // namespace sdpa
