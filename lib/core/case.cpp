#include "core/case.hpp"

#include <fmt/format.h>

#include "core/case_fields.hpp"
#include "core/dtype.hpp"
#include "support/hash.hpp"

namespace sdpa {
namespace {

/// Long lists of lengths go by their hash.
std::string lengths_id(const std::string& text) {
  if (text.size() <= 80) return text;
  Hash hash;
  hash.add(text);
  return hash.hex();
}

}  // namespace

std::optional<MaskShape> generated_mask_shape(MaskKind kind, const Problem& problem) {
  if (kind == MaskKind::none) return std::nullopt;
  return MaskShape{kind == MaskKind::additive ? problem.source_dtype() : DType::boolean,
                   {problem.batch, 1, kind == MaskKind::padding ? 1 : problem.seq_len, problem.kv_len}};
}

std::string case_id(const Case& item) {
  const Problem& problem = item.problem;
  std::string id = fmt::format("b{} h{}", problem.batch, problem.heads);
  if (problem.kv_heads != problem.heads) id += fmt::format("/{}", problem.kv_heads);
  id += fmt::format(" q{} kv{} d{}", problem.seq_len, problem.kv_len, problem.head_dim);
  if (problem.value_dim != problem.head_dim) id += fmt::format("/{}", problem.value_dim);
  id += fmt::format(" {}", name_of(problem.dtype));

  for (const CaseField& field : case_fields()) {
    if (!is_set(field, item)) continue;
    const FieldValue value = field.get(item);
    const std::string text = to_text(value);
    const bool is_list = std::holds_alternative<Ragged>(value) || std::holds_alternative<Documents>(value);
    id += fmt::format(" {}={}", field.name, is_list ? lengths_id(text) : text);
  }
  if (!item.tensors_hash.empty()) id += " tensors=" + item.tensors_hash;
  if (!item.mask_mod.empty()) id += " mask_mod=" + item.mask_mod;
  return id;
}

}  // namespace sdpa
