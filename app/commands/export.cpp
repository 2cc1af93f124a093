#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "app/command.hpp"
#include "report/exports.hpp"
#include "report/messages.hpp"
#include "results/read_results.hpp"
#include "support/errors.hpp"

namespace sdpa::app {
namespace {

struct ExportArguments {
  std::string path;
  const ExportFormat* format = nullptr;
};

std::vector<std::string> format_names() {
  std::vector<std::string> names(export_formats().size());
  std::ranges::transform(export_formats(), names.begin(), &ExportFormat::name);
  return names;
}

const ExportFormat& find_format(const std::string& text) {
  std::string name = lowercase(trim(text));
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(export_formats(), name, &ExportFormat::name);
  if (found == export_formats().end())
    throw InputError(fmt::format("got {}. {}", in_quotes(text), suggest(name, format_names())));
  return *found;
}

Action define_export(Arguments& arguments) {
  const auto request = std::make_shared<ExportArguments>();
  arguments.value("results", "RESULTS", "A results folder, its JSON or its CSV",
                  [=](const std::string& path) { request->path = path; });
  arguments.value("--format", "FORMAT", "One of " + join(format_names(), ", "),
                  [=](const std::string& text) { request->format = &find_format(text); });
  return [request] {
    if (request->format == nullptr)
      throw InputError("--format is required. Accepted: " + join(format_names(), ", "));
    const Results results = read_results(request->path);
    if (!results.complete) warn("this run did not finish, so rows may be missing");
    fmt::print("{}", request->format->render(results));
    return Exit::success;
  };
}

const bool export_added = add_command({90, "export", "Print results in another tool's format",
                                       "  sdpa-bench export results/main --format markdown\n"
                                       "  sdpa-bench export results/main --format gbench > main.json",
                                       define_export});

}  // namespace
}  // namespace sdpa::app
