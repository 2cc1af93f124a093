#include "run/contenders/contender.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "inputs/case_work.hpp"
#include "results/provenance.hpp"
#include "results/summary.hpp"
#include "run/contenders/interruption.hpp"
#include "support/errors.hpp"
#include "support/private_text.hpp"
#include "support/statistics/statistics.hpp"
#include "support/stopwatch.hpp"

namespace sdpa {
namespace {

/// Of the repetitions' means, relative to the mean.
constexpr double unsteady_spread = 0.15;
constexpr double notable_drift = 0.1;

/// What the supervisor knows of a row. Every figure but the work is the worker's.
void take_identity(Row& row, Row& known) {
  row.id = std::move(known.id);
  row.item = std::move(known.item);
  row.backend = std::move(known.backend);
  row.selected = std::move(known.selected);
  row.implementation = std::move(known.implementation);
  row.device = std::move(known.device);
  row.flops = known.flops;
  row.bytes = known.bytes;
}

void warn_if_unsteady(Row& row) {
  const Timing& timing = *row.timing;
  std::vector<double> medians(timing.samples_ms.size());
  std::ranges::transform(timing.samples_ms, medians.begin(), median_of);
  const bool one_way = std::ranges::is_sorted(medians) || std::ranges::is_sorted(medians, std::greater{});
  const double drift = medians.back() / medians.front() - 1;
  const double spread = timing.repetition_std_ms.value_or(0) / timing.mean_ms;
  if (medians.size() >= 5 && one_way && std::abs(drift) > notable_drift) {
    row.warnings.push_back(
        fmt::format("its time drifted steadily by {:+.0f}% over the repetitions, as when clocks change; try "
                    "a longer --warmup",
                    drift * 100));
  } else if (spread > unsteady_spread) {
    row.warnings.push_back(
        fmt::format("its repetitions vary by {:.0f}%; stop other work on the machine, or raise --iterations",
                    spread * 100));
  }
}

}  // namespace

void add_timing(Row& row, Samples samples) {
  const Timing beside = row.timing.value_or(Timing{});
  Timing& timing = row.timing.emplace(summarize(std::move(samples)));
  timing.first_call_ms = beside.first_call_ms;
  timing.figures = beside.figures;
  if (timing.mean_ms <= 0) return;
  row.tflops = row.flops / timing.mean_ms * 1e-9;
  row.gb_per_s = row.bytes / timing.mean_ms * 1e-6;
}

Contender::Contender(BackendSpec spec, const WorkerOptions& options)
    : spec_(std::move(spec)), options_(options) {
  const Stopwatch starting;
  start();
  start_ms_ = starting.milliseconds();
  const Row& opened = opened_.row;
  if (is_failure(opened.status) || (spec_.name.empty() && opened.status != Status::ok)) {
    throw InputError(fmt::format("cannot start {}: {}",
                                 printable(spec_.name.empty() ? join(spec_.command, " ") : spec_.name),
                                 join(opened.reasons, "\n")));
  }
  if (spec_.name.empty()) spec_.name = opened.backend;
}

Request Contender::opening() const {
  return {.step = Step::open,
          .device = options_.device,
          .threads = options_.threads,
          .timer = options_.timer,
          .name = spec_.name};
}

void Contender::spawn_worker() {
  if (const auto other = options_.sole_worker ? options_.sole_worker->lock() : nullptr) other->end();
  process_ = std::make_shared<WorkerProcess>(spec_, options_);
  if (options_.sole_worker) *options_.sole_worker = process_;
}

void Contender::restart_ahead() {
  restart();
  if (options_.in_process || opened_.row.status == Status::unsupported) return;
  spawn_worker();
  process_->send(opening());
  is_opening_ = true;
}

void Contender::open() {
  opened_ = ask(opening());
  if (Row& row = opened_.row; spec_.load_seconds && is_failure(row.status)) {
    row.status = Status::unsupported;
    row.reasons.front().insert(0, "the library could not be loaded: ");
  }
}

bool Contender::open_next(std::string name) {
  if (!process_) return false;
  spec_.name = std::move(name);
  open();
  return true;
}

void Contender::start() {
  if (options_.in_process) {
    if (!spec_.factory)
      throw InputError(fmt::format("{} cannot run with --in-process", printable(spec_.name)));
    local_watch_ = std::make_unique<CallWatch>();
    local_worker_ = std::make_unique<Worker>(spec_.factory, *local_watch_);
  } else if (!is_opening_) {
    spawn_worker();
  }
  const std::optional<std::string> before = opened_.row.implementation;
  open();
  if (opened_.row.status == Status::ok && opened_.timer != options_.timer) {
    throw InputError(fmt::format("{} is a release without --timer cupti; use --timer events",
                                 printable(spec_.command.at(0))));
  }
  // A new worker loads the plugin's file again, and it may have been edited since.
  if (const auto& now = opened_.row.implementation; before && now && before != now)
    throw InputError("a kernel changed during the run; " + implementation_change(spec_.name, *before, *now));
  // What a library prints as it loads belongs to no row.
  if (process_) process_->take_output();
}

void Contender::restart() {
  process_.reset();
  local_worker_.reset();
  running_ = is_opening_ = false;
}

Reply Contender::ask(const Request& request) {
  throw_if_interrupted();
  if (request.step != Step::open) {
    if (process_ && !process_->is_running()) restart();
    // A library that could not be loaded is not tried again for each case.
    if (is_opening_ || (!process_ && !local_worker_ && opened_.row.status != Status::unsupported)) start();
    if (opened_.row.status != Status::ok) return opened_;
  }
  if (process_ && !std::exchange(is_opening_, false)) process_->send(request);
  Reply reply = process_ ? process_->receive() : local_worker_->handle(request);
  if (reply.input_error) throw InputError(*reply.input_error);
  if (reply.tainted) restart();
  // A row is shared with others. A failure to start is only shown to the user.
  Row& row = reply.row;
  if (row.implementation) row.implementation = without_private_paths(*row.implementation);
  if (request.step == Step::open && is_failure(row.status) && !spec_.load_seconds &&
      !opened_.row.implementation)
    return reply;
  for (auto* const texts : {&row.reasons, &row.warnings})
    std::ranges::transform(*texts, texts->begin(), without_private_text);
  return reply;
}

Reply Contender::advance(const Request& request) {
  Reply reply = ask(request);
  running_ = reply.running;
  timed_ = reply.timed;
  Row before = std::exchange(row_, reply.row);
  take_identity(row_, before);
  // A worker that has failed says no more than why.
  for (const auto member : {&Row::deviation, &Row::total_deviation, &Row::lse_deviation})
    if (!(row_.*member)) row_.*member = before.*member;
  if (!row_.gradient_deviation) row_.gradient_deviation = before.gradient_deviation;
  for (std::string& warning : std::exchange(row_.warnings, std::move(before.warnings))) {
    if (std::ranges::count(row_.warnings, warning) == 0) row_.warnings.push_back(std::move(warning));
  }
  if (!timed_) samples_.clear();
  return reply;
}

Reply Contender::assess(const Case& item) { return ask({.step = Step::assess, .item = item}); }

void Contender::load(const Case& item, const TrialSettings& settings) {
  const CaseWork work = work_of(item, settings.seed);
  row_ = {.id = case_id(item),
          .item = item,
          .backend = spec_.name,
          .implementation = opened_.row.implementation,
          .device = name_of(options_.device),
          .flops = work.flops,
          .bytes = work.bytes};
  row_.item.tensors = shareable_path(item.tensors);
  samples_.clear();
  controls_.clear();
  Request request{.step = Step::load, .item = item, .settings = settings};
  request.settings.tolerance = spec_.tolerance;
  const Reply reply = advance(request);
  bytes_ = reply.bytes;
  row_.selected = reply.row.selected;
}

double Contender::warm_up() {
  if (!timed()) return 0;
  const Reply reply = advance({.step = Step::warm_up});
  return timed() ? reply.times_ms.at(0) : 0;
}

std::vector<double> Contender::sample(std::int64_t iterations) {
  if (!timed()) return {};
  Reply reply = advance({.step = Step::sample, .iterations = iterations});
  if (!timed()) return {};
  if (row_.timing && !row_.timing->control_ms.empty()) controls_.push_back(row_.timing->control_ms.back());
  return samples_.emplace_back(std::move(reply.times_ms));
}

Row Contender::finish() {
  if (running_) advance({.step = Step::finish});
  worker_warnings_ = row_.warnings;
  if (const std::string output = process_ ? process_->take_output() : ""; !output.empty()) {
    row_.warnings.push_back("it printed: " + output);
  }
  if (samples_.empty()) {
    row_.timing.reset();
    row_.kernels.reset();
  } else {
    add_timing(row_, std::move(samples_));
    row_.timing->control_ms = std::move(controls_);
    if (row_.timing->mean_ms > 0) warn_if_unsteady(row_);
  }
  return std::move(row_);
}

}  // namespace sdpa
