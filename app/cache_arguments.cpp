#include "app/cache_arguments.hpp"

#include <algorithm>

#include "backends/applicable.hpp"
#include "core/dtype.hpp"
#include "core/field_value.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace sdpa::app {
namespace {

std::vector<std::string> cache_words_in(const std::string& value, std::string_view expected) {
  std::vector<std::string> words = split(lowercase(value), ',');
  if (words.empty()) reject(value, expected);
  return words;
}

}  // namespace

void CacheArguments::add_to(Arguments& arguments, bool takes_lists) {
  const std::string placeholder = takes_lists ? "T,U" : "TYPE";
  arguments.values("--kv-dtype", placeholder,
                   takes_lists ? "Types of cache to try, or all; alone, on our fastest backend"
                               : "Round K and V as a cache of this type would",
                   [this](const std::string& value) {
                     for (const std::string& name : cache_words_in(value, "a type, such as q8_0")) {
                       if (name == "all") {
                         of_keys_.insert(of_keys_.end(), cache_dtypes.begin(), cache_dtypes.end());
                       } else {
                         of_keys_.push_back(cache_dtype_named(name));
                       }
                     }
                   });
  arguments.values(
      "--v-dtype", placeholder, "A type for V alone (default: kv_dtype)", [this](const std::string& value) {
        for (const std::string& name : cache_words_in(value, "a type, such as q4_0")) {
          const bool follows_keys = name == "kv_dtype" || name == "null";
          of_values_.push_back(follows_keys ? std::nullopt : std::optional(cache_dtype_named(name)));
        }
      });
  // The command comes after --, so any other word is the value.
  arguments.switch_with_value(
      "--kv-rotation",
      std::string("Turn K and V by a Hadamard matrix before they are rounded") +
          (takes_lists ? "; false,true tries both" : ""),
      [this](const std::string& value) {
        for (const std::string& word : cache_words_in(value, "true or false"))
          rotations_.push_back(as_boolean(word));
      },
      [](const std::string& word) { return !word.starts_with('-'); });
}

std::vector<CacheForm> CacheArguments::forms() const {
  if (of_keys_.empty() && !(of_values_.empty() && rotations_.empty()))
    throw InputError("--v-dtype and --kv-rotation vary a type of cache; give --kv-dtype too");
  std::vector<CacheForm> forms;
  for (const DType keys : of_keys_) {
    for (const std::optional<DType> values : of_values_.empty() ? decltype(of_values_)(1) : of_values_) {
      for (const bool is_rotated : rotations_.empty() ? std::vector{false} : rotations_) {
        const CacheForm form{keys, values.value_or(keys), is_rotated};
        if (std::ranges::count(forms, form) == 0) forms.push_back(form);
      }
    }
  }
  return forms;
}

}  // namespace sdpa::app
