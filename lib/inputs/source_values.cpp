#include "inputs/source_values.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/dtype.hpp"
#include "core/rotation.hpp"

namespace sdpa {
namespace {

std::vector<TensorSpec> source_specs(const Problem& problem) {
  std::vector<TensorSpec> specs = tensor_specs(problem.unquantised());
  std::erase_if(specs, [&](const TensorSpec& spec) {
    if (spec.member == &Tensors::q) return spec.view.dtype == problem.dtype;
    if (spec.member != &Tensors::k && spec.member != &Tensors::v) return true;
    return !problem.kv_rotation &&
           spec.view.dtype == (spec.member == &Tensors::k ? problem.cache_dtype() : problem.value_dtype());
  });
  return specs;
}

/// As it is to be quantised.
std::span<double> row_at(const Problem& problem, const Tensors& source, TensorMember member,
                         std::int64_t offset) {
  const TensorView& view = source.*member;
  thread_local std::vector<double> values;
  values.resize(static_cast<std::size_t>(view.shape[3]));
  load_elements(view.data, view.dtype, offset, values);
  if (member != &Tensors::q)
    rotate_row(values, member == &Tensors::k ? problem.key_rotation() : problem.value_rotation());
  return values;
}

float scale_for(DType dtype, const Problem& problem, const Tensors& source, TensorMember member,
                ThreadPool& pool) {
  std::atomic<float> largest = 0;
  for_each_row(problem, source, member, pool, [&](std::int64_t /*index*/, std::int64_t offset) {
    float own = 0;
    for (const double value : row_at(problem, source, member, offset)) {
      const float magnitude = std::abs(static_cast<float>(value));
      if (magnitude > own && std::isfinite(magnitude)) own = magnitude;
    }
    for (float known = largest; known < own && !largest.compare_exchange_weak(known, own);) {
    }
  });
  const float scale = largest / static_cast<float>(traits_of(dtype).full_scale);
  return std::isnormal(scale) ? scale : 1;
}

}  // namespace

SourceValues::SourceValues(const Problem& problem, const Tensors& host) : tensors_(host) {
  tensors_.q_scale = tensors_.k_scale = tensors_.v_scale = {};
  for (const TensorSpec& spec : source_specs(problem)) {
    TensorView& view = tensors_.*spec.member = spec.view;
    view.data =
        spec.lies_in_k ? tensors_.k.data : memory_.emplace_back(byte_size(view) / sizeof(double) + 1).data();
  }
}

void SourceValues::quantise(const Problem& problem, const Tensors& host, ThreadPool& pool,
                            const GivenScales& given) const {
  for (const TensorSpec& spec : source_specs(problem)) {
    const TensorView& target = host.*spec.member;
    float scale = 1;
    if (has_scale(target.dtype)) {
      if (spec.lies_in_k) {
        scale = static_cast<float>(scale_of(host, &Tensors::k));
      } else {
        scale = given.contains(spec.name) ? given.at(spec.name)
                                          : scale_for(target.dtype, problem, tensors_, spec.member, pool);
      }
      *static_cast<float*>((host.*scale_member(spec.member)).data) = scale;
    }
    if (spec.lies_in_k) continue;
    for_each_row(problem, tensors_, spec.member, pool, [&](std::int64_t /*index*/, std::int64_t offset) {
      store_scaled(target.data, target.dtype, offset, row_at(problem, tensors_, spec.member, offset), scale);
    });
  }
}

double source_bytes(const Problem& problem) { return total_bytes(source_specs(problem)); }

}  // namespace sdpa
