#include "sweep/models/cache_dtype.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace sdpa {
namespace {

/// compressed-tensors gives bits and a type, ModelOpt a name, and Quark a dtype for each layer's output.
std::optional<std::string> dtype_of_scheme(const Json& scheme) {
  if (scheme.is_string()) {
    const std::string name = lowercase(scheme.get<std::string>());
    if (name == "fp8" || name == "fp8_e4m3") return "float8_e4m3";
    if (name == "fp8_e5m2") return "float8_e5m2";
    if (name == "int8") return "int8";
    if (name == "none" || name == "auto") return "";
  }
  if (!scheme.is_object()) return std::nullopt;
  if (scheme.value("num_bits", Json()) == 8) {
    const Json type = scheme.value("type", Json("int"));
    if (type == "float" || type == "int") return type == "int" ? "int8" : "float8_e4m3";
  }
  const Json::json_pointer output_dtype("/output_tensors/dtype");
  return scheme.front().contains(output_dtype) ? dtype_of_scheme(scheme.front()[output_dtype]) : std::nullopt;
}

}  // namespace

std::string cache_dtype_of(const ModelConfig& config, const Json& beside, Doubts& doubts) {
  std::vector<Json> sections{beside};
  for (const Json* level : {&config.root(), &config.given()}) {
    for (const char* name : {"quantization_config", "compression_config"})
      sections.push_back(level->value(name, Json()));
  }
  for (Json& section : sections) {
    if (section.contains("quantization")) section = Json(section["quantization"]);
    for (const auto& [key, scheme] : section.items()) {
      if (!key.starts_with("kv_") || scheme.empty() || scheme == false) continue;
      const auto dtype = dtype_of_scheme(scheme);
      if (dtype && !dtype->empty()) return *dtype;
      if (!dtype)
        doubts.insert(
            fmt::format("no kv_dtype stands for its {}, {}", key, dump_json(scheme).substr(0, 100)));
    }
  }
  return "";
}

}  // namespace sdpa
