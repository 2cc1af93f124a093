// What a backend says that it knows. All else is refused here, so a new dtype or case field is safe to add
// before any backend has heard of it.
#pragma once

#include "core/case_fields.hpp"

namespace sdpa {

/// The options of the plugin interface's first version. It never grows: a backend adds to it what it learns.
inline constexpr std::string_view basic_options =
    "ragged causal scale layout pass window_left window_right softcap alibi sinks dropout page_size";

/// Those that came with quantised caches, but for `kv_dtype`.
inline constexpr std::string_view serving_options =
    "shared_kv documents prefix_len chunk_size block_sparsity return_lse";

/// Selected keys, and the forms of a cache beyond its type.
inline constexpr std::string_view selection_options = "top_k top_k_block top_k_per_head";
inline constexpr std::string_view cache_options = "v_dtype kv_rotation";

class Declaration {
 public:
  /// `options` are case fields, with spaces between them. `where` follows "accepted" in a refusal. `caches`
  /// are the values of `kv_dtype`, and of `v_dtype` if that is among the options, that may differ from the
  /// dtype.
  Declaration(std::vector<DType> dtypes, std::string_view options, std::string_view where = "",
              std::vector<DType> caches = {});

  /// A reason for each dtype and option of the problem that was not declared.
  std::vector<std::string> refusals(const Problem& problem) const;

 private:
  std::vector<DType> dtypes_, caches_;
  std::vector<const CaseField*> unknown_;
  std::string_view where_;
};

}  // namespace sdpa
