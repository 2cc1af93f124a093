#include "run/program/drift.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <span>

#include "support/errors.hpp"

namespace sdpa {
namespace {

using Values = std::span<const float>;

double log_sum_exp(Values logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

double divergence(Values first, Values second) {
  const double first_norm = log_sum_exp(first), second_norm = log_sum_exp(second);
  double sum = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const double log_weight = first[i] - first_norm;
    if (log_weight != -INFINITY) sum += std::exp(log_weight) * (log_weight - (second[i] - second_norm));
  }
  return sum < 0 ? 0 : sum;
}

struct DriftSums {
  double rows = 0, divergences = 0, agreements = 0, squared_error = 0, squared_size = 0;

  void add(Values first, Values second, bool are_logits) {
    bool differ = false;
    for (std::size_t i = 0; i < first.size(); ++i) {
      // A token that is ruled out has minus infinity, or the lowest float, in both.
      if (std::abs(first[i]) < 1e30F) squared_size += static_cast<double>(first[i]) * first[i];
      if (first[i] == second[i] || (std::isnan(first[i]) && std::isnan(second[i]))) continue;
      differ = true;
      squared_error += std::pow(static_cast<double>(first[i]) - second[i], 2);
    }
    ++rows;
    if (!are_logits) return;
    if (differ) divergences += divergence(first, second);
    if (std::ranges::max_element(first) - first.begin() == std::ranges::max_element(second) - second.begin())
      ++agreements;
  }
};

std::vector<const ProcessJournal*> with_outputs(const Journals& journals) {
  std::vector<const ProcessJournal*> processes;
  for (const ProcessJournal& process : journals.processes) {
    if (!process.of_kind("output").empty()) processes.push_back(&process);
  }
  return processes;
}

class OutputFile {
 public:
  explicit OutputFile(const ProcessJournal& process)
      : file_(process.stem.string() + ".outputs", std::ios::binary) {}

  Values next_row(std::size_t width) {
    row_.resize(width);
    if (!file_.read(reinterpret_cast<char*>(row_.data()),
                    static_cast<std::streamsize>(width * sizeof(float))))
      throw InputError("the program's outputs could not be kept; is TMPDIR full?");
    return row_;
  }

 private:
  std::ifstream file_;
  std::vector<float> row_;
};

void compare_processes(const ProcessJournal& first, const ProcessJournal& second, Drift& drift,
                       DriftSums& logits, DriftSums& others) {
  const std::vector<Json>&ours = first.of_kind("output"), &theirs = second.of_kind("output");
  drift.has_same_shapes &= std::ranges::equal(ours, theirs, [](const Json& one, const Json& other) {
    return one["rows"] == other["rows"] && one["width"] == other["width"];
  });
  OutputFile our_file(first), their_file(second);
  for (std::size_t call = 0; call < std::min(ours.size(), theirs.size()) && ours[call] == theirs[call];
       ++call) {
    ++drift.calls_compared;
    const bool are_logits = ours[call]["logits"];
    const std::size_t width = ours[call]["width"];
    for (std::size_t rows = ours[call]["rows"]; rows > 0; --rows)
      (are_logits ? logits : others).add(our_file.next_row(width), their_file.next_row(width), are_logits);
  }
}

}  // namespace

Drift drift_between(const Journals& first, const Journals& second) {
  const std::vector<const ProcessJournal*> ours = with_outputs(first), theirs = with_outputs(second);
  Drift drift{.has_same_shapes = ours.size() == theirs.size()};
  DriftSums logits, others;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    drift.calls += ours[i]->of_kind("output").size();
    if (i < theirs.size()) compare_processes(*ours[i], *theirs[i], drift, logits, others);
  }
  if (logits.rows > 0) {
    drift.kl = logits.divergences / logits.rows;
    drift.top1_agreement = logits.agreements / logits.rows;
  }
  if (const DriftSums& sums = logits.rows > 0 ? logits : others; sums.rows > 0)
    drift.relative_l2 = sums.squared_error == 0 ? 0 : std::sqrt(sums.squared_error / sums.squared_size);
  return drift;
}

}  // namespace sdpa
