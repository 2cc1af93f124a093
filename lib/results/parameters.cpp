#include "results/parameters.hpp"

#include "core/row.hpp"

namespace sdpa {

std::vector<ParameterChoice> parameters_of(const std::string& backend) {
  const std::size_t start = without_parameters(backend).size() + 1;
  std::vector<ParameterChoice> parameters;
  int depth = 0;
  // A value may be a tuple or a list, with commas of its own.
  for (std::size_t at = start, first = start; at < backend.size(); ++at) {
    const char letter = backend[at];
    depth += letter == '(' || letter == '[' ? 1 : (letter == ')' || letter == ']' ? -1 : 0);
    if (at + 1 < backend.size() && (letter != ',' || depth > 0)) continue;
    if (const std::size_t sign = backend.find('=', first); sign < at)
      parameters.push_back({backend.substr(first, sign - first), backend.substr(sign + 1, at - sign - 1)});
    first = at + 1;
  }
  return parameters;
}

}  // namespace sdpa
