#include "backends/applicable.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/own_backends.hpp"
#include "core/case_fields.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

std::vector<std::string> applicable_names() {
  std::vector<std::string> names;
  for (const Implementation* backend : own_backends()) names.push_back(backend->name());
  names.insert(names.end(), {"torch:auto", "torch:flash", "torch:efficient", "torch:math", "torch:cudnn"});
  return names;
}

}  // namespace

bool is_applicable(std::string_view backend) {
  return find_own_backend(backend) != nullptr || std::ranges::count(applicable_names(), backend) > 0;
}

std::string why_not_applicable(std::string_view backend) {
  return fmt::format("{} is no backend that runs inside a program. {}; give any other kernel as a function",
                     in_quotes(backend), suggest(backend, applicable_names()));
}

DType cache_dtype_named(const std::string& name) {
  Case item;
  find_case_field("kv_dtype")->set(item, name);
  try {
    // What is left is a name of float32, or a word such as "auto" for q's type, which is not known yet.
    if (!item.problem.kv_dtype) find_case_field("dtype")->set(item, name);
  } catch (const InputError&) {
    throw InputError(fmt::format("{} names no type of cache; give one, such as q8_0", in_quotes(name)));
  }
  return item.problem.cache_dtype();
}

}  // namespace sdpa
