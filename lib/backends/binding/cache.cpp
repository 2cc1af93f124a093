#include "backends/binding/cache.hpp"

#include <cstring>

#include "core/dtype.hpp"
#include "core/rotation.hpp"
#include "core/validate.hpp"
#include "inputs/source_values.hpp"
#include "support/errors.hpp"

namespace sdpa::binding {

CacheLayout::CacheLayout(const PackedCall& packed)
    : problem_{.batch = packed.k.shape[0],
               .heads = packed.k.shape[1],
               .kv_heads = packed.k.shape[1],
               .kv_len = packed.k.shape[2],
               .head_dim = packed.k.shape[3],
               .value_dim = packed.v.shape[3],
               .dtype = static_cast<DType>(packed.k.dtype)} {
  if (packed.key_dtype != packed.k.dtype) problem_.kv_dtype = static_cast<DType>(packed.key_dtype);
  if (packed.value_dtype != packed.key_dtype) problem_.v_dtype = static_cast<DType>(packed.value_dtype);
  problem_.kv_rotation = packed.is_rotated != 0;
  if (const auto fault = find_fault(problem_)) throw Unsupported({*fault});
  if (!std::equal(packed.k.shape.begin(), packed.k.shape.begin() + 3, packed.v.shape.begin()))
    throw Unsupported({"k and v differ in more than their last dimension"});
  for (const TensorSpec& spec : tensor_specs(problem_)) {
    if (!spec.name.starts_with('k') && !spec.name.starts_with('v')) continue;
    const std::int64_t alignment = has_blocks(spec.view.dtype) ? 1 : size_of(spec.view.dtype);
    bytes_ = (bytes_ + alignment - 1) / alignment * alignment;
    TensorView& view = tensors_.*spec.member = spec.view;
    view.data = static_cast<char*>(packed.cache) + bytes_;
    view.device = packed.device();
    bytes_ += byte_size(view);
  }
}

void CacheLayout::store(const TensorView& k, const TensorView& v, ThreadPool& pool) const {
  const SourceValues source(problem_, tensors_);
  std::memcpy(source.tensors().k.data, k.data, static_cast<std::size_t>(byte_size(k)));
  std::memcpy(source.tensors().v.data, v.data, static_cast<std::size_t>(byte_size(v)));
  source.quantise(problem_, tensors_, pool);
}

void CacheLayout::restore(const TensorView& k, const TensorView& v, ThreadPool& pool) const {
  for (const TensorMember member : {&Tensors::k, &Tensors::v}) {
    const TensorView& stored = tensors_.*member;
    const TensorView& target = member == &Tensors::k ? k : v;
    const double scale = scale_of(tensors_, member);
    for_each_row(problem_, tensors_, member, pool, [&](std::int64_t index, std::int64_t offset) {
      thread_local std::vector<double> row;
      row.resize(static_cast<std::size_t>(stored.shape[3]));
      load_elements(stored.data, stored.dtype, offset, row);
      for (double& value : row) value *= scale;
      rotate_row(row, member == &Tensors::k ? problem_.key_rotation() : problem_.value_rotation());
      store_elements(target.data, target.dtype, index * target.shape[3], row);
    });
  }
}

}  // namespace sdpa::binding
