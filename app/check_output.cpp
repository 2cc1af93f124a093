#include "app/check_output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace sdpa::app {
namespace {

constexpr std::size_t refusals_shown = 3;
constexpr std::size_t values_shown = 6;
constexpr std::size_t earlier_calls_shown = 3;
constexpr std::array ending_names{"complete", "out_of_time", "enough_failures", "interrupted"};

std::string render_finding(const std::string& backend, const CheckFinding& finding,
                           const std::optional<Reproducer>& reproducer, TerminalStyle style) {
  Table table{{{}, {}}};
  if (!finding.calls.empty()) table.add({"shrunk to", probe_label(finding.calls.back())});
  if (finding.calls.size() > earlier_calls_shown + 1) {
    table.add({"after", count_of(finding.calls.size() - 1, "other call")});
  } else {
    for (std::size_t call = 0; call + 1 < finding.calls.size(); ++call)
      table.add({"after", probe_label(finding.calls[call])});
  }
  const std::size_t first_reason = table.rows.size();
  for (const std::string& reason : finding.row.reasons) {
    for (const std::string& line : split(reason, '\n'))
      table.add({table.rows.size() == first_reason ? "because" : "", line});
  }
  if (finding.cases > 1) table.add({"also", count_of(finding.cases - 1, "more case") + " failed like it"});
  if (!reproducer)
    table.add({"note", "no calls were found that fail in a new process; a race may be the cause"});
  return paragraph(fmt::format("{}: {} on {}", backend, status_label(finding.row.status),
                               probe_label(finding.first)),
                   Tone::bad, style) +
         render_table(table, style, 2) +
         // Never wrapped, so that it can be pasted.
         (reproducer ? fmt::format("  reproduce  {}\n\n", printable(reproducer->command)) : "\n");
}

std::string tally_line(const CheckReport& report) {
  std::string line = fmt::format("{}: {} passed, {} refused, {} failed", report.backend, report.passed,
                                 report.refused, report.failed);
  if (report.failed > 0) line += ", from " + count_of(report.findings.size(), "cause");
  if (report.skipped > 0)
    line += fmt::format("; {} left out, as they have what a failure needs", report.skipped);
  if (report.ending == Ending::enough_failures) line += "; stopped there, so fix these and check again";
  if (report.ending == Ending::out_of_time)
    line += fmt::format("; --max-seconds ended a plan of {} cases, not counting refusals", report.planned);
  return line;
}

std::string coverage_line(const Coverage& coverage) {
  // Rounded down, so that 100% is all.
  const auto percent = [](std::int64_t part, std::int64_t whole) {
    return 100 * part / std::max<std::int64_t>(whole, 1);
  };
  const auto share = [&](const CoveredCount& count) {
    return percent(count.covered, count.total - count.refused);
  };
  std::string line = fmt::format("{}% of the values, {}% of the pairs and {}% of the triples",
                                 share(coverage.values), share(coverage.pairs), share(coverage.triples));
  if (coverage.pairs.refused == 0) return line;
  return line + fmt::format(" that it did not refuse; {}% of all pairs",
                            percent(coverage.pairs.covered, coverage.pairs.total));
}

std::string refused_line(const std::vector<RefusedValues>& refused) {
  std::vector<std::string> whole;
  std::vector<std::string> parts;
  for (RefusedValues one : refused) {
    if (one.is_whole) {
      whole.push_back(one.axis);
      continue;
    }
    const std::size_t more = one.values.size() - std::min(one.values.size(), values_shown);
    one.values.resize(one.values.size() - more);
    parts.push_back(fmt::format("{} {}{}", one.axis, join(one.values, ", "),
                                more > 0 ? fmt::format(" and {} more", more) : ""));
  }
  if (!whole.empty()) parts.insert(parts.begin(), "any " + join(whole, ", "));
  return join(parts, "; ");
}

std::vector<std::pair<std::string, std::int64_t>> commonest_refusals(const CheckReport& report) {
  std::vector<std::pair<std::string, std::int64_t>> refusals(report.refusals.begin(), report.refusals.end());
  std::ranges::stable_sort(refusals, std::greater{}, &std::pair<std::string, std::int64_t>::second);
  return refusals;
}

Json probe_to_json(const Probe& probe) {
  return {{"id", case_id(probe.item)},
          {"inputs", probe.has_special_inputs() ? Json(probe.describe_inputs()) : Json()}};
}

Json finding_to_json(const CheckFinding& finding, const std::optional<Reproducer>& reproducer) {
  Json calls = Json::array();
  for (const Probe& call : finding.calls) calls.push_back(probe_to_json(call));
  return {{"status", name_of(finding.row.status)},
          {"reasons", finding.row.reasons},
          {"cases", finding.cases},
          {"first", probe_to_json(finding.first)},
          {"shrunk", calls},
          {"file", reproducer ? Json(reproducer->file.string()) : Json()},
          {"reproduce", reproducer ? Json(reproducer->command) : Json()}};
}

Json coverage_to_json(const Coverage& coverage) {
  const auto counts = [](const CoveredCount& count) {
    return Json{{"covered", count.covered}, {"refused", count.refused}, {"total", count.total}};
  };
  Json refused = Json::object();
  for (const RefusedValues& one : coverage.refused) refused[one.axis] = one.values;
  return {{"values", counts(coverage.values)},
          {"pairs", counts(coverage.pairs)},
          {"triples", counts(coverage.triples)},
          {"refused", refused}};
}

}  // namespace

std::string probe_label(const Probe& probe) {
  if (!probe.has_special_inputs()) return case_label(probe.item.name, case_id(probe.item));
  return fmt::format("{}, with {}", case_id(probe.item), probe.describe_inputs());
}

std::string render_check(const CheckedBackend& checked, TerminalStyle style) {
  const CheckReport& report = checked.report;
  std::string text;
  for (std::size_t index = 0; index < report.findings.size(); ++index)
    text += render_finding(report.backend, report.findings[index], checked.reproducers[index], style);
  Table table{{{}, {}}};
  if (report.coverage.pairs.total > 0) table.add({"covered", coverage_line(report.coverage)});
  if (report.compared)
    table.add({"compared",
               fmt::format("sequences alone with their batch, in {}", count_of(*report.compared, "case"))});
  if (!report.coverage.refused.empty()) table.add({"refused", refused_line(report.coverage.refused)});
  auto refusals = commonest_refusals(report);
  refusals.resize(std::min(refusals.size(), refusals_shown));
  for (const auto& [reason, count] : refusals)
    table.add({reason == refusals[0].first ? "it said" : "",
               {fmt::format("{} ({})", reason, count_of(count, "time")), Tone::faint}});
  return text + paragraph(tally_line(report), checked.is_good ? Tone::good : Tone::bad, style) +
         (table.rows.empty() ? "" : render_table(table, style, 2));
}

std::string checks_to_json(const std::vector<CheckedBackend>& backends) {
  Json list = Json::array();
  for (const CheckedBackend& checked : backends) {
    const CheckReport& report = checked.report;
    Json failures = Json::array();
    for (std::size_t index = 0; index < report.findings.size(); ++index)
      failures.push_back(finding_to_json(report.findings[index], checked.reproducers[index]));
    Json refusals = Json::array();
    for (const auto& [reason, count] : commonest_refusals(report))
      refusals.push_back({{"reason", reason}, {"cases", count}});
    const std::optional<std::string> doubt = report.doubt();
    list.push_back({{"backend", report.backend},
                    {"verdict", checked.is_good ? "pass" : "fail"},
                    {"passed", report.passed},
                    {"refused", report.refused},
                    {"failed", report.failed},
                    {"skipped", report.skipped},
                    {"planned", report.planned},
                    {"compared", report.compared ? Json(*report.compared) : Json()},
                    {"ending", ending_names.at(static_cast<std::size_t>(report.ending))},
                    {"seconds", report.seconds},
                    {"warning", doubt ? Json(*doubt) : Json()},
                    {"coverage", coverage_to_json(report.coverage)},
                    {"refusals", refusals},
                    {"failures", failures}});
  }
  const bool are_good = std::ranges::all_of(backends, &CheckedBackend::is_good);
  return dump_json({{"verdict", are_good ? "pass" : "fail"}, {"backends", list}}, 2) + '\n';
}

}  // namespace sdpa::app
