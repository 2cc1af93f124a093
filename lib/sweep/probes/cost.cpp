#include "sweep/probes/cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"

namespace sdpa {
namespace {

/// In floating point, since the sizes may be past any limit. A ragged batch counts as a full one.
struct Counts {
  explicit Counts(const Problem& problem)
      : batch(static_cast<double>(problem.batch)),
        heads(batch * static_cast<double>(problem.heads)),
        queries(heads * static_cast<double>(problem.seq_len)),
        keys(batch *
             static_cast<double>(problem.kv_heads * (problem.kv_len + problem.page_size.value_or(0)))),
        scores(queries * static_cast<double>(problem.kv_len)),
        width(static_cast<double>(problem.head_dim + problem.value_dim)),
        copied(heads * static_cast<double>(problem.kv_len) * width),
        gathered(queries * static_cast<double>(problem.top_k * problem.top_k_block) * width) {}

  double batch, heads, queries, keys, scores, width;
  double copied;    ///< The elements of K and V, once for each head of q.
  double gathered;  ///< Those that top_k names, once for each query of each head.
};

}  // namespace

double cost_of(const Probe& probe) {
  const Problem& problem = probe.item.problem;
  const Counts counts(problem);
  const double elements = (counts.queries + counts.keys) * counts.width +
                          counts.queries * static_cast<double>(problem.top_k) +
                          (problem.mask ? static_cast<double>(element_count(problem.mask->shape)) : 0);
  // Far apart, each batch entry or page has memory pages of its own.
  const double far_parts =
      problem.view != View::far
          ? 0
          : counts.batch *
                static_cast<double>(problem.page_size ? problem.kv_len / *problem.page_size + 1 : 1);
  const double inputs =
      elements * (probe.has_special_inputs() || problem.is_quantised() ? 25 : 10) + 1e5 * far_parts;
  // Past this, the reference takes a sample.
  const double reference =
      std::min(counts.scores * (counts.width + 96) * 0.5, problem.bias_grad ? INFINITY : 2.5e8) +
      1000 * counts.queries + 200 * counts.keys + 2000 * counts.heads;
  const double kernel = counts.scores * (10 + counts.width / 16) + counts.copied + counts.gathered +
                        (problem.ragged || problem.page_size ? 1e5 * counts.batch : 0);
  return 1e-6 * (inputs + (reference + kernel) * (problem.has_backward() ? 2.5 : 1));
}

bool fits_a_naive_kernel(const Problem& problem) {
  // Just over 4,096 by 4,096 scores in float32.
  constexpr double most_bytes = 0x1.02p26;
  const Counts counts(problem);
  // Some kernels take packed sequences for one long one, under a mask.
  const double scores = counts.scores * (problem.ragged ? counts.batch : 1);
  const double bytes = (problem.dtype == DType::float64 ? 8 : 4) * (problem.has_backward() ? 2 : 1);
  return std::max({scores, counts.copied, counts.gathered, (counts.queries + counts.keys) * counts.width}) *
             bytes <=
         most_bytes;
}

}  // namespace sdpa
