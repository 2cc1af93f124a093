#include "forms.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <string_view>

namespace sdpa::onednn {
namespace {

/// Smaller cases take the first form, so that `check` meets the same one each time.
constexpr double least_multiply_adds = 1 << 21;
/// Beyond this many queries a head fills oneDNN's tiles by itself, and folding gains nothing.
constexpr std::int64_t few_queries = 64;
/// So many rows of scores mostly stay in the caches.
constexpr std::int64_t block_rows = 256;
constexpr std::int64_t most_bytes_of_a_rival = std::int64_t{1} << 30;

struct Form {
  std::string_view name;
  /// Zero if the form is not for the case.
  std::int64_t parts;
};

/// The least divisor of `rows` from `least` on, if one is near.
std::int64_t divisor_from(std::int64_t least, std::int64_t rows) {
  for (std::int64_t parts = least; parts <= std::min(rows, 4 * least); ++parts)
    if (rows % parts == 0) return parts;
  return 0;
}

std::vector<Form> forms_of(const SdpaCall& call) {
  const SdpaProblem& problem = *call.problem;
  const std::int64_t group = problem.heads / problem.kv_heads;
  const bool rows_are_evenly_spaced =
      group == 1 || problem.seq_len == 1 || (problem.features & SDPA_LAYOUT_BHSD) != 0;
  if (problem.pass != SDPA_PASS_FORWARD || !rows_are_evenly_spaced) return {{"heads", group}};
  const std::int64_t rows = group * problem.seq_len;
  const bool folds = problem.seq_len <= few_queries;
  std::int64_t fewest = folds ? 1 : group;
  while (!stays_fused(call, fewest)) ++fewest;
  const std::int64_t blocks = (rows + block_rows - 1) / block_rows;
  return {{"fused", divisor_from(fewest, rows)},
          {"folded", folds ? 1 : 0},
          {"blocks", problem.seq_len >= 2 * block_rows ? divisor_from(blocks, rows) : 0},
          {"heads", group}};
}

double best_seconds(Attention& attention, dnnl::stream& stream) {
  using Clock = std::chrono::steady_clock;
  attention.forward(stream);
  std::vector<double> times;
  while (times.size() < 8 && std::reduce(times.begin(), times.end()) < 0.1) {
    const auto start = Clock::now();
    attention.forward(stream);
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return std::ranges::min(times);
}

}  // namespace

std::vector<std::int64_t> ways_to_cut(const SdpaCall& call) {
  const SdpaProblem& problem = *call.problem;
  const char* const given = std::getenv("SDPA_PEER_FORM");
  const std::string only = given == nullptr ? "" : given;
  const bool is_small = static_cast<double>(problem.batch * problem.heads * problem.seq_len) *
                            static_cast<double>(problem.kv_len * (problem.head_dim + problem.value_dim)) <
                        least_multiply_adds;
  std::vector<std::int64_t> ways;
  for (const auto& [name, parts] : forms_of(call)) {
    if (parts == 0 || (!only.empty() && only != name) || std::ranges::count(ways, parts) != 0) continue;
    if (ways.empty() || (!is_small && expected_bytes(call, parts) <= most_bytes_of_a_rival))
      ways.push_back(parts);
  }
  if (ways.empty()) throw Refusal("SDPA_PEER_FORM is " + only + "; oneDNN has no such form for this case");
  return ways;
}

Forms::Forms(const SdpaCall& call, const dnnl::engine& engine, std::vector<std::int64_t> ways) {
  for (const std::int64_t parts : ways)
    forms_.emplace_back(std::make_unique<Attention>(call, engine, parts))->compile();
  if (ways.size() > 1) ways_ = std::move(ways);
}

Attention& Forms::fastest(dnnl::stream& stream) {
  if (forms_.size() > 1) {
    std::vector<double> seconds(forms_.size());
    std::ranges::transform(forms_, seconds.begin(),
                           [&](const auto& form) { return best_seconds(*form, stream); });
    const auto best = std::ranges::min_element(seconds) - seconds.begin();
    forms_.front().swap(forms_[best]);
    ways_.erase(ways_.begin() + best);
    forms_.resize(1);
  }
  return *forms_.front();
}

std::int64_t expected_bytes(const SdpaCall& call) {
  std::int64_t bytes = 0;
  for (const std::int64_t parts : ways_to_cut(call)) bytes += expected_bytes(call, parts);
  return bytes;
}

}  // namespace sdpa::onednn
