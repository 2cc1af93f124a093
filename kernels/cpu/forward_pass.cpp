#include "kernels/cpu/forward_pass.hpp"

#include <array>

namespace sdpa::kernels::cpu {

Output::Output(const ForwardParams& params, const QueryBlock& block, Partials partials)
    : params_(params),
      block_(block),
      loops_(loops().floats),
      partials_(partials),
      exponent_factor_(score_rule<float>(params.shape).exponent_factor),
      value_factor_(value_factor<float>(params)) {}

void Output::put(Index first, Index count, Matrix<float> values, const Softmax<float>* softmaxes) const {
  if (partials_.softmaxes != nullptr) {
    for (Index row = 0; row < count; ++row)
      std::copy_n(values.row(row), round_up(params_.shape.value_dim, loops_.lanes),
                  partials_.values.row(first + row));
    std::copy_n(softmaxes, count, partials_.softmaxes + first);
    return;
  }
  constexpr Index stretch = 16;
  std::array<float, stretch> factors;
  for (Index done = 0; done < count; done += stretch) {
    const Index rows = std::min(stretch, count - done);
    for (Index row = 0; row < rows; ++row) factors[row] = finish(first + done + row, softmaxes[done + row]);
    loops_.narrow(values.from(done), factors.data(), 1, block_.out().part(first + done, rows));
  }
}

inline float Output::finish(Index row, Softmax<float> softmax) const {
  float factor = value_factor_;
  if (params_.shape.sinks) {
    const Merged<float> merged =
        merge<float>(softmax, {params_.sinks[block_[row].head], 1}, exponent_factor_);
    softmax = merged.softmax;
    factor *= merged.left_factor;
  }
  if (params_.shape.return_lse) write_lse(params_, block_, row, softmax, exponent_factor_);
  const float inverse_sum = inverse(softmax.sum);
  if (params_.row_statistics != nullptr) statistics_of(params_, block_, row) = {softmax.maximum, inverse_sum};
  return factor * inverse_sum;
}

void Output::put_merged(Partials results, Index splits, Index stride) const {
  const Index width = round_up(params_.shape.value_dim, loops_.lanes);
  for (Index row = 0; row < block_.size(); ++row) {
    Softmax<float>& softmax = results.softmaxes[row];
    for (Index other = row + stride; other < splits * stride; other += stride) {
      const Merged<float> merged = merge(softmax, results.softmaxes[other], exponent_factor_);
      loops_.blend(results.values.row(row), merged.left_factor, results.values.row(other),
                   merged.right_factor, width);
      softmax = merged.softmax;
    }
  }
  put(0, block_.size(), results.values, results.softmaxes);
}

void look_ahead(const Job& job, Range next, Index key_block, KeyLister& lister, Prefetcher& prefetcher) {
  const ForwardParams& params = job.params;
  const Shape& shape = params.shape;
  const auto add_keys = [&](const Group& group, Range keys) {
    prefetcher.add(lister.list(params, group, params.k, shape.head_dim, keys));
    if (!shape.shared_kv) prefetcher.add(lister.list(params, group, params.v, shape.value_dim, keys));
  };
  prefetcher.clear();

  if (length_of(next) > 0) return add_keys(job.block.group(), next);
  prefetcher.add(job.block.out());
  if (job.upcoming.size() == 0) return;
  prefetcher.add(job.upcoming.list(shape, params.q, shape.head_dim));
  add_keys(job.upcoming.group(), job.upcoming.first_cell(job.upcoming.keys(), key_block));
}

}  // namespace sdpa::kernels::cpu
