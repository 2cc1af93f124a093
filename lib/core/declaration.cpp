#include "core/declaration.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dtype.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::string names_of(const std::vector<DType>& dtypes) {
  std::vector<std::string> names(dtypes.size());
  std::ranges::transform(dtypes, names.begin(), [](DType dtype) { return name_of(dtype); });
  return join(names, ", ");
}

}  // namespace

Declaration::Declaration(std::vector<DType> dtypes, std::string_view options, std::string_view where,
                         std::vector<DType> caches)
    : dtypes_(std::move(dtypes)), caches_(std::move(caches)), where_(where) {
  // The mask and the distribution say how inputs are made, which a backend never sees.
  const std::vector<std::string> known = split(std::string(options) + " mask distribution kv_dtype", ' ');
  for (const CaseField& field : case_fields()) {
    if (field.is_option && std::ranges::count(known, field.name) == 0) unknown_.push_back(&field);
  }
}

std::vector<std::string> Declaration::refusals(const Problem& problem) const {
  std::vector<std::string> reasons;
  if (std::ranges::count(dtypes_, problem.dtype) == 0) {
    reasons.push_back(fmt::format("dtype is {}; accepted{}: {}", name_of(problem.dtype), where_,
                                  dtypes_.empty() ? "none is in its `features`" : names_of(dtypes_)));
  } else if (const DType mask = problem.mask ? problem.mask->dtype : DType::boolean;
             mask != DType::boolean && mask != problem.dtype && std::ranges::count(basic_dtypes, mask) == 0) {
    reasons.push_back(fmt::format("the mask is {}; accepted: bool, or the dtype of q", name_of(mask)));
  }
  for (const auto& [field, cache] : {std::pair{"kv_dtype", problem.kv_dtype}, {"v_dtype", problem.v_dtype}}) {
    if (!cache || cache == problem.dtype || std::ranges::count(caches_, *cache) > 0) continue;
    reasons.push_back(fmt::format("{} is {}; accepted{}: that of q{}{}", field, name_of(*cache), where_,
                                  caches_.empty() ? "" : ", ", names_of(caches_)));
  }
  const Case item{.problem = problem};
  for (const CaseField* field : unknown_) {
    if (is_set(*field, item))
      reasons.push_back(
          fmt::format("{0} is {1}; it does not know {0}", field->name, to_text(field->get(item))));
  }
  return reasons;
}

}  // namespace sdpa
