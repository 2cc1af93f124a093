#pragma once

#include <string>
#include <vector>

namespace sdpa {

struct ParameterChoice {
  std::string name;
  std::string value;
};

/// Those in a name such as "mine[block=64,warps=4]", which --param makes.
std::vector<ParameterChoice> parameters_of(const std::string& backend);

}  // namespace sdpa
