#include "run/backend_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "backends/plugins/python_command.hpp"
#include "core/field_value.hpp"
#include "core/row.hpp"
#include "run/backend_names.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// Each is a process, with its own copy of the libraries.
constexpr std::size_t most_combinations = 64;

bool covers(const std::string& scope, const std::string& backend) {
  return scope == backend || lowercase(scope) == backend || scope == without_parameters(backend);
}

template <typename Value>
const Value* find_for(const std::vector<Scoped<Value>>& given, const std::string& backend) {
  const Value* for_all = nullptr;
  const Value* own = nullptr;
  for (const auto& [scope, value] : given) {
    if (scope.empty()) for_all = &value;
    if (!scope.empty() && covers(scope, backend)) own = &value;
  }
  return own != nullptr ? own : for_all;
}

template <typename Value>
void take_side(std::vector<Scoped<Value>>& given, const std::string& side, const std::string& other) {
  std::erase_if(given, [&](const Scoped<Value>& one) { return one.backend == other; });
  // Last, so that they win over those for all.
  for (Scoped<Value>& one :
       std::ranges::stable_partition(given, [&](const Scoped<Value>& any) { return any.backend != side; }))
    one.backend.clear();
}

/// Parted at `equals`, unless the label is in quotes.
Labelled split_at(const std::string& text, std::size_t equals) {
  if (const auto quoted = split_quoted_label(text)) return *quoted;
  if (equals == std::string::npos) return {"", text};
  return {std::string(trim(text.substr(0, equals))), text.substr(equals + 1)};
}

}  // namespace

void BackendOptions::add_python(const std::string& text) {
  const auto [backend, python] = split_labelled_path(text);
  has_several_pythons |= !backend.empty();
  pythons.push_back({backend, find_python(python)});
}

void BackendOptions::add_tolerance(const std::string& text) {
  const auto [backend, number] = split_at(text, text.rfind('='));
  std::string_view digits = trim(number);
  const bool percent = digits.ends_with('%');
  if (percent) digits.remove_suffix(1);
  const double tolerance = parse_number(digits).value_or(0) / (percent ? 100 : 1);
  // An output of zeros has a relative error of 1.
  if (!(tolerance > 0 && tolerance < 1))
    reject(text, "a relative error above 0 and below 1, such as 0.02 or mine=2%");
  tolerances.push_back({backend, tolerance});
}

void BackendOptions::add_parameter(const std::string& text) {
  const auto [name, values] = split_at(text, text.find('='));
  const std::size_t dot = name.rfind('.');
  Parameter parameter{name.substr(dot + 1)};
  for (const std::string& value : split_names(values)) {
    if (std::ranges::count(parameter.values, value) == 0) parameter.values.push_back(value);
  }
  if (parameter.key.empty() || parameter.values.empty())
    reject(text, "KEY=V1,V2, such as block=64,128 or mine.block=64");
  parameters.push_back({dot == std::string::npos ? "" : name.substr(0, dot), std::move(parameter)});
}

std::string BackendOptions::python_of(const std::string& backend) const {
  const std::string* const python = find_for(pythons, backend);
  return python != nullptr ? *python : "";
}

std::optional<double> BackendOptions::tolerance_of(const std::string& backend) const {
  const double* const tolerance = find_for(tolerances, backend);
  return tolerance != nullptr ? std::optional(*tolerance) : std::nullopt;
}

std::vector<std::vector<std::string>> BackendOptions::combinations_for(const std::string& plugin) const {
  std::vector<std::vector<std::string>> combinations(1);
  std::vector<std::string> keys;
  for (const auto& [scope, parameter] : parameters) {
    if (!scope.empty() && scope != plugin) continue;
    if (std::ranges::count(keys, parameter.key) > 0) {
      throw InputError(fmt::format("--param gives {} twice for {}; put its values in one list, with commas",
                                   in_quotes(parameter.key), printable(plugin)));
    }
    keys.push_back(parameter.key);
    if (combinations.size() * parameter.values.size() > most_combinations) {
      throw InputError(fmt::format("--param gives {} more combinations than the limit of {}",
                                   printable(plugin), most_combinations));
    }
    for (const std::vector<std::string>& start : std::exchange(combinations, {})) {
      for (const std::string& value : parameter.values)
        combinations.emplace_back(start).push_back(parameter.key + '=' + value);
    }
  }
  return combinations;
}

BackendOptions BackendOptions::for_side(const std::string& side, const std::string& other) const {
  BackendOptions options = *this;
  take_side(options.pythons, side, other);
  take_side(options.tolerances, side, other);
  take_side(options.parameters, side, other);
  return options;
}

void BackendOptions::check_scopes(const std::vector<std::string>& backends) const {
  const auto check = [&](std::string_view flag, const auto& given) {
    for (const auto& one : given) {
      if (one.backend.empty() || std::ranges::any_of(backends, std::bind_front(covers, one.backend)))
        continue;
      throw InputError(fmt::format("{}: there is no backend {}. {}", flag, in_quotes(one.backend),
                                   suggest(one.backend, backends)));
    }
  };
  check("--python", pythons);
  check("--tolerance", tolerances);
  check("--param", parameters);
}

void BackendOptions::check_parameters_were_taken(const std::vector<std::string>& backends) const {
  for (const auto& one : parameters) {
    const std::string word = one.value.key + '=' + one.value.values[0];
    if (std::ranges::any_of(backends, [&](const std::string& name) { return name.find(word) != name.npos; }))
      continue;
    throw InputError(
        fmt::format("--param {} is for a Python plugin's keywords, and there is no such plugin{}",
                    printable(one.value.key), one.backend.empty() ? "" : " named " + in_quotes(one.backend)));
  }
}

std::vector<std::string> BackendOptions::as_flags() const {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  for (const std::string& plugin : plugins) add("--plugin", plugin);
  for (const auto& [scope, python] : pythons) add("--python", with_label(scope, python));
  for (const auto& [scope, limit] : tolerances) add("--tolerance", with_label(scope, fmt::to_string(limit)));
  for (const auto& [scope, parameter] : parameters)
    add("--param",
        with_label(scope.empty() ? parameter.key : scope + '.' + parameter.key, join(parameter.values, ",")));
  if (!mask_mod.empty()) add("--mask-mod", mask_mod);
  if (!instruction_set.empty()) add("--instruction-set", instruction_set);
  return words;
}

}  // namespace sdpa
