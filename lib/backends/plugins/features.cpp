#include "backends/plugins/features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/declaration.hpp"
#include "core/dtype.hpp"
#include "sdpa/plugin.h"
#include "support/text.hpp"

namespace sdpa {
namespace {

/// A case field with a few values, each of which is a feature.
struct Choice {
  std::string_view field;
  std::vector<std::pair<std::uint64_t, std::string>> values;
};

/// In the order of View.
const std::vector<std::pair<std::uint64_t, std::string>> views{{0, "packed"},
                                                               {SDPA_VIEW_FUSED, "fused"},
                                                               {SDPA_VIEW_OFFSET, "offset"},
                                                               {SDPA_VIEW_STRIDED, "strided"},
                                                               {SDPA_VIEW_MIXED, "mixed"},
                                                               {SDPA_VIEW_FAR, "far"}};

const std::array choices{
    Choice{"the device", {{SDPA_CPU, "cpu"}, {SDPA_CUDA, "cuda"}}},
    Choice{"layout", {{SDPA_LAYOUT_BHSD, "bhsd"}, {SDPA_LAYOUT_BSHD, "bshd"}}}, Choice{"view", views},
    Choice{"causal",
           {{0, "false"}, {SDPA_CAUSAL_TOP_LEFT, "top_left"}, {SDPA_CAUSAL_BOTTOM_RIGHT, "bottom_right"}}}};

/// A dtype without a bit is one that no plugin can declare.
using TypeFeatures = std::vector<std::pair<DType, std::uint64_t>>;
const TypeFeatures dtype_features{{DType::float32, SDPA_FLOAT32},
                                  {DType::float16, SDPA_FLOAT16},
                                  {DType::bfloat16, SDPA_BFLOAT16},
                                  {DType::float64, SDPA_FLOAT64},
                                  {DType::float8_e4m3, SDPA_FLOAT8_E4M3}};
const TypeFeatures cache_features{{DType::float16, SDPA_KV_FLOAT16},
                                  {DType::bfloat16, SDPA_KV_BFLOAT16},
                                  {DType::float8_e4m3, SDPA_KV_FLOAT8_E4M3},
                                  {DType::float8_e5m2, SDPA_KV_FLOAT8_E5M2},
                                  {DType::int8, SDPA_KV_INT8},
                                  {DType::q8_0, SDPA_KV_Q8_0},
                                  {DType::q4_0, SDPA_KV_Q4_0},
                                  {DType::mxfp4, SDPA_KV_MXFP4},
                                  {DType::nvfp4, SDPA_KV_NVFP4}};

std::vector<DType> offered_among(const TypeFeatures& features, std::uint64_t offered) {
  std::vector<DType> dtypes;
  for (const auto& [dtype, feature] : features)
    if ((feature & offered) != 0) dtypes.push_back(dtype);
  return dtypes;
}

/// A plugin that says ~0 means all that its header had, and the first header had 20 bits.
std::uint64_t as_meant(std::uint64_t offered) {
  constexpr std::uint64_t never_features = 0xfff00000;
  return (offered & never_features) != 0 ? offered & UINT32_MAX : offered;
}

struct Option {
  std::uint64_t feature;
  bool is_set;
  std::string given;
  std::string_view lacking;
};

std::vector<Option> options_of(const Problem& problem) {
  const auto& window = problem.window_left ? problem.window_left : problem.window_right;
  return {
      {SDPA_GROUPED_HEADS, problem.kv_heads != problem.heads,
       fmt::format("kv_heads is {} and heads is {}", problem.kv_heads, problem.heads), "grouped heads"},
      {SDPA_MASK, problem.mask.has_value(), "there is a mask", "mask tensor"},
      {SDPA_WINDOW, window.has_value(),
       fmt::format("window_{} is {}", problem.window_left ? "left" : "right", window.value_or(0)),
       "sliding window"},
      {SDPA_SOFTCAP, problem.softcap.has_value(), fmt::format("softcap is {}", problem.softcap.value_or(0)),
       "softcap"},
      {SDPA_ALIBI, problem.alibi, "alibi is true", "ALiBi"},
      {SDPA_SINKS, problem.sinks, "sinks is true", "sinks"},
      {SDPA_DROPOUT, problem.dropout > 0, fmt::format("dropout is {}", problem.dropout), "dropout"},
      {SDPA_RAGGED, problem.ragged.has_value(), "the batch is ragged", "ragged batches"},
      {SDPA_PAGED, problem.page_size.has_value(),
       fmt::format("page_size is {}", problem.page_size.value_or(0)), "paged KV cache"},
      {SDPA_BACKWARD, problem.has_backward(),
       problem.pass == Pass::backward ? "pass is backward" : "pass is forward_backward", "backward pass"},
      {SDPA_SHARED_KV, problem.shared_kv, "shared_kv is true", "V that lies in K"},
      {SDPA_DOCUMENTS, problem.documents.has_value(), "there are documents", "document mask"},
      {SDPA_PREFIX_LEN, problem.prefix_len > 0, fmt::format("prefix_len is {}", problem.prefix_len),
       "prefix mask"},
      {SDPA_CHUNK_SIZE, problem.chunk_size > 0, fmt::format("chunk_size is {}", problem.chunk_size),
       "chunked mask"},
      {SDPA_BLOCK_SPARSITY, problem.block_sparsity.has_value(), "there is block_sparsity", "block mask"},
      {SDPA_RETURN_LSE, problem.return_lse, "return_lse is true", "LSE output"},
      {SDPA_BIAS_GRAD, problem.bias_grad, "bias_grad is true", "gradients for a mask or sinks"},
      {SDPA_V_DTYPE, problem.v_dtype.has_value(),
       fmt::format("v_dtype is {}", name_of(problem.value_dtype())), "type for V alone"},
      {SDPA_KV_ROTATION, problem.kv_rotation, "kv_rotation is true", "rotated cache"},
      {SDPA_TOP_K, problem.top_k > 0, fmt::format("top_k is {}", problem.top_k), "selected keys"},
      {SDPA_TOP_K_BLOCK, problem.top_k_block > 1, fmt::format("top_k_block is {}", problem.top_k_block),
       "indices of blocks"},
      {SDPA_TOP_K_PER_HEAD, problem.index_heads() > 1, "top_k_per_head is true", "indices for each KV head"}};
}

std::uint64_t causal_feature(const Problem& problem, std::uint64_t offered) {
  if (problem.causal == Causal::none) return 0;
  const std::uint64_t asked =
      problem.causal == Causal::top_left ? SDPA_CAUSAL_TOP_LEFT : SDPA_CAUSAL_BOTTOM_RIGHT;
  const std::uint64_t other = asked ^ (SDPA_CAUSAL_TOP_LEFT | SDPA_CAUSAL_BOTTOM_RIGHT);
  const bool square = problem.ragged ? problem.ragged->seq_lens == problem.ragged->kv_lens
                                     : problem.seq_len == problem.kv_len;
  return square && (offered & asked) == 0 && (offered & other) != 0 ? other : asked;
}

}  // namespace

std::uint64_t cache_feature(const Problem& problem, DType cache) {
  const auto found = std::ranges::find(cache_features, cache, &TypeFeatures::value_type::first);
  return cache == problem.dtype || found == cache_features.end() ? 0 : found->second;
}

std::uint64_t needed_features(const Problem& problem, DeviceId device, std::uint64_t offered) {
  std::uint64_t needed = causal_feature(problem, offered);
  for (const auto& [dtype, feature] : dtype_features) needed |= dtype == problem.dtype ? feature : 0;
  needed |= cache_feature(problem, problem.cache_dtype());
  needed |= device.kind == DeviceKind::cpu ? SDPA_CPU : SDPA_CUDA;
  needed |= problem.layout == Layout::bhsd ? SDPA_LAYOUT_BHSD : SDPA_LAYOUT_BSHD;
  needed |= views[static_cast<std::size_t>(problem.view)].first;
  for (const Option& option : options_of(problem)) needed |= option.is_set ? option.feature : 0;
  return needed;
}

bool refuses_device(const std::vector<std::string>& reasons) {
  return std::ranges::any_of(reasons,
                             [](const std::string& reason) { return reason.starts_with("the device is "); });
}

std::vector<std::string> missing_features(const Problem& problem, DeviceId device, std::uint64_t offered) {
  offered = as_meant(offered);
  const std::uint64_t missing = needed_features(problem, device, offered) & ~offered;
  // The interface can carry these options, and the bits below say which of them this plugin takes.
  std::vector<std::string> reasons =
      Declaration(offered_among(dtype_features, offered),
                  fmt::format("{} {} {} {} view bias_grad", basic_options, serving_options, selection_options,
                              cache_options),
                  "", offered_among(cache_features, offered))
          .refusals(problem);
  for (const Choice& choice : choices) {
    std::string given;
    std::vector<std::string> accepted;
    for (const auto& [feature, value] : choice.values) {
      if ((feature & missing) != 0) given = value;
      if ((feature & offered) == feature) accepted.push_back(value);
    }
    if (given.empty()) continue;
    reasons.push_back(fmt::format("{} is {}; accepted: {}", choice.field, given,
                                  accepted.empty() ? "none is in its `features`" : join(accepted, ", ")));
  }
  for (const Option& option : options_of(problem)) {
    if ((option.feature & missing) != 0)
      reasons.push_back(fmt::format("{}; it has no {}", option.given, option.lacking));
  }
  return reasons;
}

}  // namespace sdpa
