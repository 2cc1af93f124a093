// The sweep files of configs/, built in by cmake/presets.cmake.
#pragma once

#include <string_view>
#include <vector>

namespace sdpa {

struct Preset {
  std::string_view name;
  std::string_view text;
};

const std::vector<Preset>& presets();

}  // namespace sdpa
