// How figures, cases and runs are put into words, the same in every kind of report.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "report/style.hpp"
#include "results/results.hpp"

namespace sdpa {

/// Stands for what was not measured.
constexpr const char* not_measured = "–";

/// To three significant digits, but never with an exponent or rounded tens: "0.0123", "12.3", "1234".
std::string format_figure(double value);
/// "2.4e-4".
std::string format_error(std::optional<double> error);
/// "1 row", "2 rows".
std::string count_of(std::size_t count, std::string_view noun);

struct TimeUnit {
  const char* name;
  double per_millisecond;
};
/// The unit in which this time is from 1 to 1000.
TimeUnit unit_for(double milliseconds);
/// "12.3 ms".
std::string format_time(std::optional<double> milliseconds);
/// "12.3 ± 0.4 ms", both to the same decimal place.
std::string format_mean_and_std(const Timing& timing, TimeUnit unit);

/// The name, if there is one, and the id.
std::string case_label(const std::string& name, const std::string& id);
inline std::string case_label(const Row& row) { return case_label(row.item.name, row.id); }
/// "auto (flash)" where another backend ran.
std::string backend_label(const Row& row);
/// "mine ≈" for an approximate row.
std::string marked_name(const Row& row);
/// What its time is bought with: an error under a tolerance, or untimed work. Empty if nothing.
std::string caveats_of(const Row& row);
/// "out of memory".
std::string status_label(Status status);
Tone tone_of(Status status);

std::string title_of(const Results& results);
/// The device, threads, instruction set, cache mode and so on, as far as they are known.
std::vector<std::string> conditions_of(const Results& results);
/// "7 ok, 1 unsupported".
std::string count_statuses(std::span<const Row> rows);

/// Such as "flash is fastest, 1.42× the speed of efficient", or a tie. Empty if no correct row has a time.
std::string describe_winner(std::span<const Row> one_case);
/// Such as "best for mine: block=64", for each plugin that --param made several backends of.
std::vector<std::string> describe_best_parameters(std::span<const Row> one_case);
/// Such as "flash in 3 cases, a tie in 1". Empty if no correct row has a time.
std::string count_winners(std::span<const Row> rows);

/// The case's mask function, without the hash that changes with its lengths.
std::string mask_name(const Case& item);

}  // namespace sdpa
