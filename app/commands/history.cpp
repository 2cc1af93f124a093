#include "results/compare/history.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "app/figure_files.hpp"
#include "app/gate.hpp"
#include "core/field_value.hpp"
#include "report/charts/history_chart.hpp"
#include "report/history_formats.hpp"

namespace sdpa::app {
namespace {

struct HistoryArguments {
  FigureFiles files;
  HistoryFormat format = HistoryFormat::table;
  double threshold = CompareOptions{}.threshold;
};

Action define_history(Arguments& arguments) {
  const auto request = std::make_shared<HistoryArguments>();
  request->files.add_arguments(arguments, {".svg", ".png"});
  arguments.value("--format", "FORMAT", "table (default), json or markdown", [=](const std::string& text) {
    request->format = static_cast<HistoryFormat>(as_choice(text, {"table", "json", "markdown"}));
  });
  arguments.value("--threshold", "PERCENT", "The smallest step to report (default 5%)",
                  [=](const std::string& text) { request->threshold = parse_threshold(text); });
  return [request] {
    std::vector<NamedResults> runs = request->files.read();
    sort_by_date(runs);
    const std::vector<Trend> trends = find_trends(runs, request->threshold);
    fmt::print("{}", render_history(runs, trends, request->format, style_of(STDOUT_FILENO)));
    if (request->files.has_output())
      request->files.write(charts::history_chart(runs, trends, request->files.title()));
    return Exit::success;
  };
}

const bool history_added =
    add_command({65, "history", "Show each row's trend over many runs, and the run at which it moved",
                 "  sdpa-bench history results/*\n"
                 "  sdpa-bench history results/* --filter decode --format markdown --out trend.png",
                 define_history});

}  // namespace
}  // namespace sdpa::app
