#include "sweep/filter.hpp"

#include <fmt/format.h>

#include <regex>

#include "support/errors.hpp"

namespace sdpa {
namespace {

/// The matcher recurses for each character, so a name of any length could exhaust the stack.
constexpr std::size_t longest_name = 2000;

std::regex filter_expression(const std::string& pattern) {
  try {
    return std::regex(pattern);
  } catch (const std::regex_error& error) {
    throw InputError(
        fmt::format("--filter: {} is not a regular expression: {}", in_quotes(pattern), error.what()));
  }
}

}  // namespace

void keep_matching_cases(std::vector<Case>& cases, const std::string& pattern) {
  const std::string example = cases.empty() ? "" : case_id(cases.front());
  const std::regex expression = filter_expression(pattern);
  std::erase_if(cases, [&](const Case& item) {
    const std::string name = item.name.substr(0, longest_name);
    const std::string id = case_id(item);
    return !std::regex_search(name, expression) && !std::regex_search(id, expression) &&
           !std::regex_search(fmt::format("{} {}", name, id), expression);
  });
  if (cases.empty()) {
    throw InputError(fmt::format("--filter: {} matches no case's name or id; an id is like {}",
                                 in_quotes(pattern), in_quotes(example)));
  }
}

bool name_matches(const std::string& name, const std::string& pattern) {
  return std::regex_search(name.substr(0, longest_name), filter_expression(pattern));
}

}  // namespace sdpa
