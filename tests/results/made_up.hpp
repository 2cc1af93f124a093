// Made-up results for the tests of the code that stores, compares and shows them.
#pragma once

#include <filesystem>
#include <string>

#include "results/results.hpp"
#include "results/summary.hpp"
#include "support/errors.hpp"
#include "support/statistics/statistics.hpp"

namespace sdpa::testing {

inline Row timed_row(const std::string& backend, Samples samples, std::int64_t length = 128) {
  Row row;
  row.item.problem.seq_len = row.item.problem.kv_len = length;
  row.item.problem.head_dim = row.item.problem.value_dim = 64;
  row.id = case_id(row.item);
  row.backend = backend;
  row.device = "cpu";
  row.timing = summarize(std::move(samples));
  row.flops = 256.0 * length * length;
  row.tflops = row.flops / row.timing->mean_ms / 1e9;
  row.gb_per_s = 3.5;
  row.workspace_bytes = 65536;
  row.deviation = Deviation{2.4e-7, 2e-8, 3e-8, 2e-7, 1.1, 1.6, 0, length, length};
  return row;
}

inline Row refused_row(const std::string& backend, Status status, const std::string& reason) {
  const Row timed = timed_row(backend, {{1}});
  return {.id = timed.id,
          .item = timed.item,
          .backend = backend,
          .device = "cpu",
          .status = status,
          .reasons = {reason}};
}

inline Results results_of(std::vector<Row> rows) {
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i].index = static_cast<std::int64_t>(i);
  return {true,
          {"0.1.0", "Some CPU", false, 2, {{"instruction_set", "AVX2"}}},
          R"({"timing":{"cache":"warm"}})",
          std::move(rows)};
}

/// The message of the InputError that the action throws; empty if it throws none.
inline std::string refusal_of(const auto& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace sdpa::testing
