#include "sweep/models/model_cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace sdpa {
namespace {

Json usual_lengths(std::int64_t shorter, std::int64_t longer, std::int64_t longest) {
  return longest <= shorter ? Json(longest) : Json{shorter, std::min(longer, longest)};
}

Json decode_case(const char* name, const Json& keys, const ModelLayer& layer,
                 const std::string& cache_dtype) {
  Json item{{"name", name}, {"batch", {1, 8}}, {"seq_len", 1}, {"kv_len", keys}};
  if (layer.fields.contains("causal")) item["causal"] = false;
  if (!cache_dtype.empty()) item["kv_dtype"] = cache_dtype;
  // Servers decode from the latent itself, at the scale of the expanded head.
  if (layer.latent) {
    item.update(
        {{"kv_heads", 1},
         {"head_dim", layer.latent->rank + layer.latent->rotated},
         {"value_dim", layer.latent->rank},
         {"shared_kv", true},
         {"scale", layer.fields.value("scale", 1 / std::sqrt(layer.fields["head_dim"].get<double>()))}});
  }
  return item;
}

std::vector<Json> cases_of(const ModelLayer& layer, const ModelConfig& config,
                           const std::string& cache_dtype) {
  const bool is_causal = layer.fields.contains("causal");
  const auto longest_of = [&](const char* own) {
    ModelConfig::Names names = context_length_names();
    names.insert(names.begin(), own);
    return config.count(names).value_or(INT32_MAX);
  };
  const std::int64_t source = longest_of("max_source_positions");
  const std::int64_t target = longest_of("max_target_positions");
  const auto length = [&](const char* field, const Json& usual) { return layer.fields.value(field, usual); };
  const Json input = std::min(source, usual_input_length);
  if (layer.role == LayerRole::encoder)
    return {Json{{"name", "encoder"}, {"seq_len", length("seq_len", input)}}};
  if (layer.role == LayerRole::cross) {
    const Json keys = length("kv_len", input);
    return {{{"name", "cross prefill"}, {"seq_len", std::min(target, usual_input_length)}, {"kv_len", keys}},
            decode_case("cross decode", keys, layer, cache_dtype)};
  }
  const std::int64_t longest = is_causal ? target : source;
  std::vector<Json> cases;
  cases.push_back({{"name", "prefill"}, {"seq_len", length("seq_len", usual_lengths(512, 2048, longest))}});
  if (is_causal && !layer.fields.contains("seq_len"))
    cases.push_back(decode_case("decode", usual_lengths(1024, 8192, longest), layer, cache_dtype));
  cases.push_back({{"name", "training"},
                   {"seq_len", length("seq_len", std::min<std::int64_t>(longest, 2048))},
                   {"pass", "forward_backward"}});
  if (layer.dropout != 0) cases.back()["dropout"] = layer.dropout;
  return cases;
}

/// The keys are the tokens and then the compressed ones, so each length needs a case of its own. A server
/// names a query's keys by their indices; top_k is as many as the queries see on average.
std::vector<Json> with_compressed_keys(const std::vector<Json>& usual_cases, const ModelLayer& layer) {
  const std::int64_t rate = layer.compression.value_or(1);
  const std::int64_t window = layer.fields.value("window_left", std::int64_t{0}) + 1;
  const std::int64_t picked = layer.fields.value("top_k", std::int64_t{INT32_MAX});
  const auto keys_seen = [&](std::int64_t tokens) {
    return std::min(window, tokens) + std::min(picked, tokens / rate);
  };
  std::vector<Json> cases;
  for (const Json& usual : usual_cases) {
    const bool decodes = usual.contains("kv_len");
    // A single value iterates as a list of one.
    for (const std::int64_t tokens : usual[decodes ? "kv_len" : "seq_len"]) {
      const std::int64_t queries = decodes ? 1 : tokens;
      const std::int64_t keys = (decodes ? std::min(window, tokens) : tokens) + tokens / rate;
      std::int64_t pairs = 0;
      for (std::int64_t query = 0; query < queries; ++query) pairs += keys_seen(tokens - query);
      cases.emplace_back(usual).update(
          {{"name", fmt::format("{} compressed {} to 1", usual["name"].get<std::string>(), rate)},
           {"seq_len", queries},
           {"kv_len", keys},
           {"causal", false},
           {"window_left", nullptr},
           {"top_k", pairs < queries * keys ? Json((pairs + queries / 2) / queries) : Json()}});
    }
  }
  return cases;
}

Json shared_fields(const ModelLayers& layers) {
  Json shared = Json::object();
  for (const auto& [name, value] : layers.front().first.fields.items()) {
    const auto has_it = [&](const auto& kind) { return kind.first.fields.value(name, Json()) == value; };
    if (std::ranges::all_of(layers, has_it)) shared[name] = value;
  }
  return shared;
}

}  // namespace

ModelConfig::Names context_length_names() {
  return {"max_position_embeddings", "n_positions", "n_ctx", "max_seq_len", "seq_length"};
}

Json model_cases(const ModelLayers& layers, const ModelConfig& config, const std::string& cache_dtype) {
  Json sweep = shared_fields(layers);
  Json cases = Json::array();
  for (const auto& [layer, count] : layers) {
    const std::vector<Json> usual = cases_of(layer, config, cache_dtype);
    for (Json item : layer.compression ? with_compressed_keys(usual, layer) : usual) {
      for (const auto& [name, value] : layer.fields.items()) {
        if (!sweep.contains(name)) item.emplace(name, Json(value));
      }
      item["calls"] = count;
      cases.push_back(std::move(item));
    }
  }
  sweep["cases"] = std::move(cases);
  return sweep;
}

}  // namespace sdpa
