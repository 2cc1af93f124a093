#include "core/figures.hpp"

#include <algorithm>
#include <stdexcept>

namespace sdpa {

const std::vector<RecordFigure<Timing>>& timing_figures() {
  using enum Unit;
  static const std::vector<RecordFigure<Timing>> figures{
      {"mean_ms", &Timing::mean_ms, milliseconds, "Mean time", {"mean ± std", 0}},
      {"std_ms", &Timing::std_ms, milliseconds},
      {"median_ms", &Timing::median_ms, milliseconds, "Median time", {"median"}},
      {"min_ms", &Timing::min_ms, milliseconds, "Least time"},
      {"p95_ms", &Timing::p95_ms, milliseconds, "95th percentile of time"},
      {"repetition_std_ms", &Timing::repetition_std_ms, milliseconds},
      {"first_call_ms", &Timing::first_call_ms, milliseconds, "Time of the first call"},
      {"launch_overhead_ms", {}, milliseconds, "Launch overhead", {"launch overhead"}},
  };
  return figures;
}

const std::vector<RecordFigure<Row>>& row_figures() {
  using enum Unit;
  static const std::vector<RecordFigure<Row>> figures{
      {"flops", &Row::flops, count},
      {"bytes", &Row::bytes, bytes},
      {"tflops", &Row::tflops, tflops, "Throughput", {"TFLOP/s", 1}},
      {"gb_per_s", &Row::gb_per_s, gb_per_s, "Memory throughput", {"GB/s", 6}},
      {"peak_tflops", &Row::peak_tflops, tflops},
      {"peak_gb_per_s", &Row::peak_gb_per_s, gb_per_s},
      {"fraction_of_roofline", &Row::fraction_of_roofline, share, "Share of the roofline", {"roofline", 4}},
      {"workspace_bytes", &Row::workspace_bytes, bytes, "Workspace", {"workspace", 3}},
      {"peak_bytes", &Row::peak_bytes, bytes, "Peak memory", {"peak memory"}},
      {"prepare_ms", &Row::prepare_ms, milliseconds, "Untimed preparation"},
      {"tolerance", &Row::tolerance, error},
  };
  return figures;
}

const std::vector<RecordFigure<Deviation>>& deviation_figures() {
  using enum Unit;
  static const std::vector<RecordFigure<Deviation>> figures{
      {"max_abs", &Deviation::max_abs, error, "Largest error", {"max error", 0}},
      {"mean_abs", &Deviation::mean_abs, error, "Mean error"},
      {"rmse", &Deviation::rmse, error, "Root-mean-square error", {"rmse", 5}},
      {"relative_l2", &Deviation::relative_l2, error, "Relative error"},
      {"error_ratio", &Deviation::error_ratio, plain, "Error over that of plain arithmetic"},
      {"worst_row_ratio", &Deviation::worst_row_ratio, plain},
      {"non_finite", &Deviation::non_finite, count},
      {"rows_checked", &Deviation::rows_checked, count},
      {"rows_screened", &Deviation::rows_screened, count},
      {"rows_total", &Deviation::rows_total, count},
  };
  return figures;
}

namespace {

/// The columns above are the output's. These are those of the other tensors.
FigureColumn column_of_tensor_figure(std::string_view name) {
  if (name == "total_max_abs") return {"max total error"};
  if (name == "total_rmse") return {"total rmse", 0};
  if (name == "lse_max_abs") return {"LSE error", 1};
  return {};
}

const Deviation* address_of(const std::optional<Deviation>& deviation) {
  return deviation ? &*deviation : nullptr;
}

template <auto Member>
const Deviation* own_deviation(const Row& row) {
  return address_of(row.*Member);
}

template <auto Member>
const Deviation* gradient_deviation(const Row& row) {
  return row.gradient_deviation ? address_of(*row.gradient_deviation.*Member) : nullptr;
}

template <typename Record>
std::optional<double> value_of(const RecordFigure<Record>& figure, const Record* record) {
  if (record == nullptr) return std::nullopt;
  return std::visit(
      [&]<typename Member>(Member member) -> std::optional<double> {
        if constexpr (!std::is_same_v<Member, std::monostate>) {
          return record->*member;
        } else if constexpr (std::is_same_v<Record, Timing>) {
          if (const auto found = record->figures.find(figure.name); found != record->figures.end())
            return found->second;
        }
        return std::nullopt;
      },
      figure.member);
}

std::optional<double> largest_gradient_error(const Row& row) {
  std::optional<double> largest;
  for (const JudgedTensor& tensor : judged_tensors()) {
    const Deviation* const deviation = tensor.of(row);
    if (deviation != nullptr && std::string_view(tensor.place).starts_with("/gradient"))
      largest = std::max(largest, deviation->max_abs);
  }
  return largest;
}

std::vector<Figure> flatten_figures() {
  std::vector<Figure> flat;
  const auto add = [&](const auto& figure, const std::string& record_place, auto record_of) -> Figure& {
    return flat.emplace_back(figure.name, figure.member.index() == 0 ? "" : record_place + '/' + figure.name,
                             figure.unit, figure.title, figure.column, [&figure, record_of](const Row& row) {
                               return value_of(figure, record_of(row));
                             });
  };
  for (const auto& figure : timing_figures())
    add(figure, "/timing", [](const Row& row) { return row.timing ? &*row.timing : nullptr; });
  for (const auto& figure : row_figures()) add(figure, "", [](const Row& row) { return &row; });
  for (const JudgedTensor& tensor : judged_tensors()) {
    for (const auto& figure : deviation_figures()) {
      Figure& added = add(figure, tensor.place, tensor.of);
      added.name.insert(0, tensor.prefix);
      if (*tensor.prefix != '\0') added.column = column_of_tensor_figure(added.name);
      if (!added.title.empty()) added.title += tensor.where;
    }
  }
  flat.push_back({"gradient_max_abs",
                  "",
                  Unit::error,
                  "Largest error in any gradient",
                  {"gradient error", 1},
                  largest_gradient_error});
  return flat;
}

}  // namespace

const std::vector<JudgedTensor>& judged_tensors() {
  using Gradients = GradientDeviation;
  static const std::vector<JudgedTensor> tensors{
      {"", "/deviation", "", own_deviation<&Row::deviation>},
      {"total_", "/total_deviation", " in total", own_deviation<&Row::total_deviation>},
      {"lse_", "/lse_deviation", " in the LSE", own_deviation<&Row::lse_deviation>},
      {"dq_", "/gradient_deviation/dq", " in dq", gradient_deviation<&Gradients::dq>},
      {"dk_", "/gradient_deviation/dk", " in dk", gradient_deviation<&Gradients::dk>},
      {"dv_", "/gradient_deviation/dv", " in dv", gradient_deviation<&Gradients::dv>},
      {"dmask_", "/gradient_deviation/dmask", " in the mask's gradient",
       gradient_deviation<&Gradients::dmask>},
      {"dsinks_", "/gradient_deviation/dsinks", " in the sinks' gradient",
       gradient_deviation<&Gradients::dsinks>},
      {"dx_", "/gradient_deviation/dx", " in dx", gradient_deviation<&Gradients::dx>},
  };
  return tensors;
}

const std::vector<Figure>& all_figures() {
  static const std::vector<Figure> flat = flatten_figures();
  return flat;
}

const Figure& figure_named(std::string_view name) {
  return all_figures().at(std::ranges::find(all_figures(), name, &Figure::name) - all_figures().begin());
}

}  // namespace sdpa
