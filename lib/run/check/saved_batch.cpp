#include "run/check/saved_batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/dtype.hpp"

namespace sdpa {
namespace {

Problem problem_of_one(Problem problem, std::int64_t entry) {
  problem.seq_len = problem.seq_len_of(entry);
  problem.kv_len = problem.kv_len_of(entry);
  problem.batch = 1;
  if (problem.ragged) problem.ragged = Ragged{{problem.seq_len}, {problem.kv_len}};
  if (problem.mask) {
    Extents& shape = problem.mask->shape;
    shape = {1, shape[1], std::min(shape[2], problem.seq_len), std::min(shape[3], problem.kv_len)};
  }
  return problem;
}

double value_in(const std::string& bytes, DType dtype, std::int64_t index) {
  double aligned = 0;
  std::memcpy(&aligned, bytes.data() + bytes_of(dtype, index), static_cast<std::size_t>(size_of(dtype)));
  return load_element(&aligned, dtype, 0);
}

}  // namespace

SavedBatch::SavedBatch(Case item, const std::filesystem::path& saved)
    : item_(std::move(item)), file_(saved), index_(file_.bytes(), saved) {}

std::string SavedBatch::part_of(std::string_view name, TensorMember member, std::int64_t entry,
                                const Extents& shape) const {
  const Problem& problem = item_.problem;
  const StoredTensor& stored = *index_.find(name);
  TensorView whole = TensorView::contiguous(nullptr, stored.dtype, unpaged_shape(problem, member));
  Extents part = shape;
  if (member == &Tensors::lse) {
    // As the output, with rows of one element.
    whole =
        TensorView::contiguous(nullptr, stored.dtype, {whole.shape[1], whole.shape[2], whole.shape[3], 1});
    part = {1, shape[2], shape[3], 1};
  }
  std::int64_t start = whole.shape[0] > 1 ? entry * whole.strides[0] : 0;
  if (problem.ragged && (is_key_shaped(member) || is_query_shaped(member) || member == &Tensors::lse)) {
    const auto& lengths = is_key_shaped(member) ? problem.ragged->kv_lens : problem.ragged->seq_lens;
    start = std::reduce(lengths.begin(), lengths.begin() + entry) * whole.strides[2];
  }
  std::string bytes;
  for (std::int64_t head = 0; head < part[1]; ++head) {
    for (std::int64_t row = 0; row < part[2]; ++row) {
      bytes += stored.bytes.substr(bytes_of(stored.dtype, start + row_offset(whole, 0, head, row)),
                                   bytes_of(stored.dtype, part[3]));
    }
  }
  return bytes;
}

Case SavedBatch::alone(std::int64_t entry, const std::filesystem::path& tensors_path) const {
  Case one = item_;
  one.problem = problem_of_one(item_.problem, entry);
  std::vector<TensorToStore> tensors;
  const auto add = [&](std::string name, DType dtype, std::vector<std::int64_t> shape, std::string bytes) {
    tensors.push_back({std::move(name), dtype, std::move(shape),
                       [content = std::move(bytes)](char* to) { std::ranges::copy(content, to); }});
  };
  for (const TensorSpec& spec : tensor_specs(one.problem.unquantised())) {
    // The offsets and the block table follow from the case.
    if (spec.is_output || (spec.view.dtype == DType::int32 && spec.member != &Tensors::key_indices)) continue;
    const Extents shape = unpaged_shape(one.problem, spec.member);
    add(std::string(spec.name), spec.view.dtype, {shape.end() - spec.rank, shape.end()},
        part_of(spec.name, spec.member, entry, shape));
    if (const StoredTensor* const scale = index_.find(fmt::format("{}_scale_used", spec.name)))
      add(fmt::format("{}_scale", spec.name), DType::float32, {}, std::string(scale->bytes));
  }
  write_safetensors(tensors_path, std::move(tensors));
  if (one.mask == MaskKind::padding) one.mask = MaskKind::boolean;
  one.tensors = std::filesystem::absolute(tensors_path);
  one.tensors_layout = Layout::bhsd;
  one.tensors_hash.clear();
  return one;
}

std::optional<std::string> SavedBatch::difference(std::int64_t entry, const SavedBatch& single) const {
  for (const TensorSpec& spec : tensor_specs(single.item_.problem)) {
    if (spec.member != &Tensors::out && spec.member != &Tensors::lse) continue;
    const Extents& shape = spec.view.shape;
    const std::string in_batch = part_of(spec.name, spec.member, entry, shape);
    const std::string by_itself = single.part_of(spec.name, spec.member, 0, shape);
    if (in_batch == by_itself) continue;
    std::int64_t count = 0;
    double largest = 0;
    for (std::int64_t index = 0; index < element_count(shape); ++index) {
      const double one = value_in(in_batch, spec.view.dtype, index);
      const double other = value_in(by_itself, spec.view.dtype, index);
      // The bits within a NaN mean nothing.
      if (std::isnan(one) ? std::isnan(other) : one == other && std::signbit(one) == std::signbit(other))
        continue;
      ++count;
      largest = std::fmax(largest, std::abs(one - other));
    }
    if (count > 0) {
      return fmt::format("{} differs in {} of {} elements, by up to {:.2g}", spec.name, count,
                         element_count(shape), largest);
    }
  }
  return std::nullopt;
}

}  // namespace sdpa
