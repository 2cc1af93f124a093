#include "sweep/models/sweep_text.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "support/text.hpp"

namespace sdpa {

std::string format_sweep(const Json& sweep) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : sweep.items()) {
    std::vector<std::string> cases;
    for (std::size_t i = 0; key == "cases" && i < value.size(); ++i) cases.push_back(dump_json(value[i]));
    lines.push_back(fmt::format(
        "\"{}\": {}", key, cases.empty() ? dump_json(value) : "[\n    " + join(cases, ",\n    ") + "\n  ]"));
  }
  return "{\n  " + join(lines, ",\n  ") + "\n}\n";
}

}  // namespace sdpa
