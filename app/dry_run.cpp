#include "app/dry_run.hpp"

#include <fmt/format.h>

#include <unistd.h>
#include <cmath>

#include "inputs/case_work.hpp"
#include "report/progress.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "run/machine_limits.hpp"
#include "run/saved_tensors.hpp"
#include "support/text.hpp"

namespace sdpa::app {

void print_dry_run(const Setup& setup, const RunOutput& output) {
  if (output.save_tensors && output.folder) refuse_inputs_among_saved(*output.folder, setup.tensor_files);
  const std::vector<std::size_t> positions =
      cases_of_shard(setup.sweep, setup.workers.device.kind, output.shard);
  std::vector<Contender> contenders = start_contenders(setup.sweep.backends, setup.backends, setup.workers);
  Table table{{{"case"}, {"GFLOP", Align::right}, {"time", Align::right}}};
  for (const Contender& contender : contenders) table.columns.push_back({contender.name(), Align::right});
  MachineLimits limits(setup);
  double total_seconds = 0;
  std::int64_t most_bytes = 0;
  for (const std::size_t position : positions) {
    const Case& item = setup.sweep.cases[position];
    std::vector<Cell> cells{case_label({.id = case_id(item), .item = item}),
                            format_figure(work_of(item, setup.trial.seed).flops * 1e-9), ""};
    double seconds = 0;
    for (Contender& contender : contenders) {
      const Reply reply = contender.assess(item);
      const std::string size = format_bytes(static_cast<double>(reply.bytes));
      if (reply.row.status != Status::ok) {
        cells.emplace_back(status_label(reply.row.status), Tone::faint);
      } else if (reply.bytes > std::min(setup.trial.memory_limit, reply.free_bytes)) {
        cells.emplace_back(size + " (too big)", Tone::warning);
      } else {
        cells.emplace_back(size);
        most_bytes = std::max(most_bytes, reply.bytes);
        seconds += estimate_seconds(item.problem, setup.sweep.timing, limits.of(item.problem, INFINITY),
                                    {setup.trial.check, setup.workers.threads});
      }
    }
    cells[2] = format_duration(seconds);
    total_seconds += seconds;
    table.add(std::move(cells));
  }
  const TerminalStyle style = style_of(STDOUT_FILENO);
  const std::string summary = fmt::format(
      "{} on {}: about {} if the kernels reach half of the roofline. Under each backend is the memory for "
      "its tensors "
      "and workspace; the most that will be used by one is {}. Nothing was run.",
      count_of(positions.size(), "case"), count_of(contenders.size(), "backend"),
      format_duration(total_seconds), format_bytes(static_cast<double>(most_bytes)));
  fmt::print("{}\n{}", render_table(table, style), paragraph(summary, Tone::plain, style));
}

}  // namespace sdpa::app
