#include "core/validate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"

namespace sdpa {
namespace {

using Fault = std::optional<std::string>;

Fault find_size_fault(const Problem& problem) {
  if (problem.ragged) {
    for (const auto* lengths : {&problem.ragged->seq_lens, &problem.ragged->kv_lens}) {
      double total = 0;
      for (const std::int64_t length : *lengths) total += length < 0 ? INFINITY : static_cast<double>(length);
      if (total < 1 || total > INT32_MAX) {
        return fmt::format("ragged lengths must be 0 or more, and add up to between 1 and {}", INT32_MAX);
      }
    }
  }
  const std::initializer_list<std::pair<const char*, std::int64_t>> sizes{
      {"batch", problem.batch},         {"heads", problem.heads},
      {"kv_heads", problem.kv_heads},   {"seq_len", problem.seq_len},
      {"kv_len", problem.kv_len},       {"head_dim", problem.head_dim},
      {"value_dim", problem.value_dim}, {"page_size", problem.page_size.value_or(1)}};
  for (const auto& [name, size] : sizes) {
    if (size < 1) return fmt::format("{} is {}; it must be 1 or more", name, size);
  }
  if (problem.heads % problem.kv_heads != 0) {
    return fmt::format("heads ({}) must be a multiple of kv_heads ({})", problem.heads, problem.kv_heads);
  }

  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  const double keys = real(problem.kv_len) + real(problem.page_size.value_or(0));
  const double rows = real(problem.batch) * real(problem.heads);
  const auto too_many = [](std::string_view what, double count, int power) {
    return fmt::format(
        "{} would have {:.3g} elements; past 2^{} ({:.3g}), sizes in bytes may overflow the limit of 64 bits",
        what, count, power, std::exp2(power));
  };
  // 2^56 leaves room for the element's size and for adding up a few tensors.
  const double elements =
      rows * std::max(real(problem.seq_len), keys) * real(std::max(problem.head_dim, problem.value_dim));
  if (elements > 0x1p56) return too_many("a tensor", elements, 56);
  const double scores = rows * real(problem.seq_len) * real(problem.kv_len);
  if (scores > 0x1p59) return too_many("the scores", scores, 59);
  if (problem.page_size && problem.page_count() > INT32_MAX) {
    return fmt::format("there are {} pages; the limit is {}", problem.page_count(), INT32_MAX);
  }
  return std::nullopt;
}

Fault find_mask_fault(const Problem& problem) {
  if (!problem.mask) return std::nullopt;
  if (problem.mask->dtype == DType::int32) return "the mask is int32; accepted: bool or a floating type";
  const Extents scores{problem.batch, problem.heads, problem.seq_len, problem.kv_len};
  for (std::size_t axis = 0; axis < 4; ++axis) {
    if (problem.mask->shape[axis] == 1 || problem.mask->shape[axis] == scores[axis]) continue;
    return fmt::format("the mask has shape {}, which does not broadcast to {}", problem.mask->shape, scores);
  }
  return std::nullopt;
}

Fault find_option_fault(const Problem& problem) {
  if (!is_floating(problem.dtype))
    return fmt::format("the dtype is {}, not a floating type", name_of(problem.dtype));
  if (!std::isfinite(problem.scale.value_or(1)))
    return fmt::format("scale is {}; it must be finite", *problem.scale);
  if (problem.window_left.value_or(0) < 0 || problem.window_right.value_or(0) < 0) {
    return "window_left and window_right must be 0 or more; leave one out for no bound";
  }
  if (const double cap = problem.softcap.value_or(1); !(cap > 0 && std::isfinite(cap))) {
    return fmt::format("softcap is {}; it must be positive and finite", cap);
  }
  if (!(problem.dropout >= 0 && problem.dropout < 1)) {
    return fmt::format("dropout is {}; it must be from 0 up to, but not including, 1", problem.dropout);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_fault(const Problem& problem) {
  for (const auto find : {find_size_fault, find_mask_fault, find_option_fault}) {
    if (Fault fault = find(problem)) return fault;
  }
  return std::nullopt;
}

}  // namespace sdpa
