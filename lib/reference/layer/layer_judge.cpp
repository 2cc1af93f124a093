#include "reference/layer/layer_judge.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "reference/tally.hpp"

namespace sdpa {

LayerJudge::LayerJudge(const Problem& layer, const Tensors& host, const JudgeOptions& options,
                       ThreadPool& pool, OwnReference own)
    : layer_(layer),
      host_(host),
      options_(options),
      pool_(pool),
      own_(std::move(own)),
      sample_(reference::choose_tokens(layer, options.depth, options.seed)) {
  if (!own_) return;
  // A module runs only on whole sequences.
  sample_.tokens.resize(static_cast<std::size_t>(layer.seq_len));
  std::iota(sample_.tokens.begin(), sample_.tokens.end(), 0);
  sample_.has_gradients = layer.has_backward();
}

std::size_t LayerJudge::records_per_tensor() const {
  return sample_.entries.size() * sample_.tokens.size() *
         static_cast<std::size_t>(1 + layer_.embed_dim.value());
}

void LayerJudge::adopt(std::vector<double> kept) {
  if (kept.size() == record_count()) records_ = std::move(kept);
}

void LayerJudge::compute() {
  records_.assign(record_count(), 0);
  const std::span<double> out = std::span(records_).first(records_per_tensor());
  const std::span<double> dx = std::span(records_).subspan(out.size());
  if (!own_) return reference::compute_layer(layer_, host_, options_.device, sample_, out, dx, pool_);
  const reference::Definition plain(layer_, host_, options_.device, false);
  // Of a sum as long as any in the layer, and a fast exponential's.
  const std::int64_t width = layer_.embed_dim.value();
  const double variance =
      plain.dot_variance({1, 1}, width + layer_.seq_len) + 256 * plain.roundings().accumulated;
  own_({sample_.entries.data(), std::ssize(sample_.entries), std::sqrt(variance), out.data(),
        dx.empty() ? nullptr : dx.data()});
  for (std::size_t at = 0; at < records_.size(); at += 1 + width)
    records_[at] += plain.roundings().underflow * static_cast<double>(width * width);
}

Deviation LayerJudge::judge_tensor(std::string_view name, TensorView Tensors::* member,
                                   std::span<const double> records, Judgement& judgement) const {
  const TensorView& view = host_.*member;
  std::vector<double> actual(static_cast<std::size_t>(view.shape[3]));
  reference::Tally tally;
  for (std::size_t i = 0; !records.empty(); ++i, records = records.subspan(1 + actual.size())) {
    const RowPosition token{sample_.entries[i / sample_.tokens.size()], reference::Tally::no_head,
                            sample_.tokens[i % sample_.tokens.size()]};
    load_elements(view.data, view.dtype, row_offset(view, 0, token.entry, token.row), actual);
    tally.add({member, token, records.subspan(1, actual.size()), records[0], false, false}, actual,
              view.dtype, false);
  }
  const Deviation deviation = tally.deviation(count_non_finite(view, pool_), layer_.batch * layer_.seq_len);
  std::ranges::copy(tally.faults(name, deviation, options_.tolerance), std::back_inserter(judgement.faults));
  judgement.misplaces_non_finite |= deviation.non_finite > 0 || tally.swallows_nan();
  return deviation;
}

Judgement LayerJudge::judge() {
  if (records_.size() != record_count()) compute();
  Judgement judgement;
  const std::span<const double> records = records_;
  const Deviation out = judge_tensor("out", &Tensors::out, records.first(records_per_tensor()), judgement);
  std::optional<GradientDeviation> gradients;
  if (layer_.has_backward())
    gradients = {.dx = judge_tensor("dx", &Tensors::dx, records.subspan(records_per_tensor()), judgement)};
  if (options_.depth == CheckDepth::finite_only) return judgement;
  judgement.deviation = out;
  judgement.gradient_deviation = gradients;
  if (own_) {
    judgement.warnings.emplace_back(
        "it has weights of its own, so it is judged against its own float64 copy, which shows rounding and "
        "not logic");
  }
  return judgement;
}

}  // namespace sdpa
