#include "reference/sketch.hpp"

#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "support/random.hpp"

namespace sdpa::reference {
namespace {

constexpr std::int64_t sketch_width = 16;
constexpr std::int64_t rows_in_a_task = 1024;

/// Of unequal size too, or an error that is the same in every element could cancel.
std::vector<double> sketch_factors(std::int64_t length) {
  Random random(length);
  std::vector<double> factors(static_cast<std::size_t>(length));
  for (double& factor : factors) factor = (random.chance(0.5) ? 1 : -1) * (0.75 + random.uniform() / 2);
  return factors;
}

}  // namespace

RowNumbers::RowNumbers(const Problem& problem, TensorMember member)
    : heads_(is_key_shaped(member) ? problem.kv_heads : problem.heads) {
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    starts_.push_back(starts_.back() + heads_ * (is_key_shaped(member) ? problem.kv_len_of(entry)
                                                                       : problem.seq_len_of(entry)));
  }
}

RowPosition RowNumbers::position_of(std::int64_t number) const {
  const auto next = std::ranges::upper_bound(starts_, number);
  const std::int64_t length = (next[0] - next[-1]) / heads_;
  return {next - starts_.begin() - 1, (number - next[-1]) / length, (number - next[-1]) % length};
}

Sketch::Sketch(const Problem& problem) {
  std::int64_t size = 0;
  const auto add = [&](TensorMember member, std::int64_t length) {
    const Part& part =
        parts_.emplace_back(member, RowNumbers(problem, member), std::min(length, sketch_width), size);
    size += part.rows.count() * part.width;
  };
  add(&Tensors::out, problem.value_dim);
  if (problem.return_lse) add(&Tensors::lse, 1);
  if (problem.has_backward()) {
    add(&Tensors::dq, problem.head_dim);
    add(&Tensors::dk, problem.head_dim);
    add(&Tensors::dv, problem.value_dim);
  }
  values_.resize(static_cast<std::size_t>(size));
}

Sketch::Sketch(const Problem& problem, const Tensors& host, ThreadPool& pool) : Sketch(problem) {
  for (const Part& part : parts_) {
    const TensorView& view = host.*part.member;
    const bool is_lse = part.member == &Tensors::lse;
    const std::int64_t length = is_lse ? 1 : view.shape[3];
    const std::int64_t padded = (length + sketch_width - 1) / sketch_width * sketch_width;
    const std::vector<double> factors = sketch_factors(padded);
    const std::int64_t rows = part.rows.count();
    pool.run((rows + rows_in_a_task - 1) / rows_in_a_task, [&](std::int64_t task, int /*thread*/) {
      std::vector<double> elements(factors.size());
      for (std::int64_t row = task * rows_in_a_task; row < std::min(rows, (task + 1) * rows_in_a_task);
           ++row) {
        const RowPosition position = part.rows.position_of(row);
        load_elements(view.data, view.dtype,
                      is_lse ? lse_offset_of(host, position) : offset_of(host, part.member, position),
                      std::span(elements).first(static_cast<std::size_t>(length)));
        std::array<double, sketch_width> sums{};
        for (std::int64_t first = 0; first < padded; first += sketch_width) {
          for (std::int64_t i = 0; i < sketch_width; ++i) sums[i] += elements[first + i] * factors[first + i];
        }
        for (std::int64_t i = 0; i < part.width; ++i)
          values_[part.start + row * part.width + i] = static_cast<float>(sums[i]);
      }
    });
  }
}

}  // namespace sdpa::reference
