#include "cases.hpp"
#include "core/case_fields.hpp"
#include "sweep/probes/catalogue.hpp"

namespace sdpa::test {
namespace {

void add_shape_cases(Catalogue& cases) {
  for (const Causal causal : {Causal::top_left, Causal::bottom_right}) {
    for (const std::int64_t queries : {2, 5}) {
      cases
          .add("causal corner", 1, queries, 7 - queries, 8,
               [](const Tensors& host) {
                 set_all(host.q, 0);
                 set_elements(host.v, [](auto, auto key, auto) { return static_cast<double>(key); });
               })
          .problem.causal = causal;
    }
  }
  for (const std::int64_t head_dim : {1, 40, 63, 72, 80, 96, 160, 256, 264})
    cases.add("odd head size", 2, 33, 33, head_dim);
  cases.add("unequal head sizes", 1, 33, 70, 192).problem.value_dim = 128;
  cases
      .add("head groups", 6, 4, 4, 8,
           [](const Tensors& host) {
             set_elements(host.v, [](auto head, auto, auto) { return static_cast<double>(head); });
           })
      .problem.kv_heads = 2;
  for (const std::int64_t heads : {32, 71})
    cases.add("many heads on one", heads, 1, 9, 16).problem.kv_heads = 1;
  for (const std::int64_t queries : {1, 3}) {
    Problem& problem = cases.add("decode with split keys", 6, queries, 1300, 32).problem;
    problem.kv_heads = 1;
    problem.causal = Causal::bottom_right;
  }
}

void add_option_cases(Catalogue& cases) {
  Problem& window = cases.add("window of one key", 1, 70, 70, 16).problem;
  window.window_left = window.window_right = 0;
  Problem& sinks = cases.add("sink on a row with no key", 2, 9, 4, 16).problem;
  sinks.sinks = true;
  sinks.causal = Causal::bottom_right;
  const Edit heavy_sink = [](const Tensors& host) {
    if (host.sinks) set_all(host.sinks, 8);
  };
  cases.add("sink with split keys", 1, 1, 4100, 8, heavy_sink).problem.sinks = true;
  for (const std::int64_t queries : {1, 20}) {
    Case& item = cases.add("NaN in unused page slots", 2, queries, 37, 16);
    item.problem.page_size = 16;
    find_case_field("unused_slots")->set(item, std::string("nan"));
  }
  Problem& capped = cases.add("scores far past the softcap", 1, 3, 20, 64).problem;
  capped.softcap = 1.5;
  capped.scale = 8;
  cases.add("dropout", 4, 40, 40, 16).problem.dropout = 0.2;
  for (const bool paged : {false, true}) {
    Problem& ragged = cases.add("empty sequences", 2, 66, 70, 16).problem;
    ragged.batch = 4;
    ragged.ragged = Ragged{{3, 0, 66, 2}, {70, 5, 17, 0}};
    if (paged) ragged.page_size = 16;
  }
}

void multiply_elements(const TensorView& view, const std::function<double(std::int64_t column)>& factor) {
  for (std::int64_t at = 0; at < element_count(view.shape); ++at)
    store_element(view.data, view.dtype, at,
                  load_element(view.data, view.dtype, at) * factor(at % view.shape[3]));
}

void add_cache_cases(Catalogue& cases, DType dtype) {
  // Inputs of one distribution would give every tensor, and every block, nearly the same scale.
  const Edit unequal_scales = [](const Tensors& host) {
    multiply_elements(host.q, [](auto) { return 4.0; });
    multiply_elements(host.k, [](auto column) { return column < 32 ? 0.125 : 0.5; });
    multiply_elements(host.v, [](auto column) { return column < 32 ? 16.0 : 2.0; });
  };
  for (const DType cache : cache_dtypes) {
    const auto add = [&](const char* name, std::int64_t queries, std::int64_t keys,
                         const Edit& edit) -> Problem& {
      Problem& problem = cases.add(name, 2, queries, keys, 64, edit).problem;
      problem.kv_heads = 1;
      if (cache != dtype) problem.kv_dtype = cache;
      return problem;
    };
    if (cache == dtype && !is_quantised(dtype)) continue;
    add("unequal scales", 17, 37, unequal_scales);
    add("decode from a paged cache", 1, 70, {}).page_size = 16;
    if (is_quantised(cache)) add("a cache of zeros", 1, 3, [](const Tensors& host) { set_all(host.k, 0); });
  }
}

void add_mixed_cache_cases(Catalogue& cases, DType dtype) {
  using enum DType;
  for (const auto& [of_k, of_v] :
       {std::pair{q8_0, q4_0}, {bfloat16, float16}, {float16, bfloat16}, {int8, dtype}, {dtype, nvfp4}}) {
    for (const std::int64_t queries : {3, 17}) {
      Problem& problem = cases.add("V in a type of its own", 2, queries, 37, 32).problem;
      problem.kv_heads = 1;
      if (of_k != dtype) problem.kv_dtype = of_k;
      if (of_v != of_k) problem.v_dtype = of_v;
    }
  }
  for (const std::int64_t queries : {1, 2, 4, 9, 17}) {
    Problem& problem = cases.add("nvfp4 in an odd number of blocks", 1, queries, 37, 80).problem;
    problem.kv_dtype = nvfp4;
  }
  for (const std::int64_t head_dim : {6, 48, 256}) {
    Problem& problem = cases.add("a rotated cache", 2, 3, 21, head_dim).problem;
    problem.kv_rotation = true;
    if (head_dim > 6) problem.kv_dtype = head_dim == 48 ? nvfp4 : int8;
    problem.shared_kv = head_dim == 48;
    if (problem.shared_kv) problem.value_dim = 32;
  }
}

void add_selection_cases(Catalogue& cases) {
  const auto add = [&](const char* name, std::int64_t heads, std::int64_t queries, std::int64_t keys,
                       std::int64_t top_k) -> Problem& {
    Problem& problem = cases.add(name, heads, queries, keys, 16).problem;
    problem.kv_heads = heads % 2 == 0 ? 2 : 1;
    problem.top_k = top_k;
    problem.causal = Causal::bottom_right;
    return problem;
  };
  add("selected keys, and rows of padding", 2, 9, 6, 4).return_lse = true;
  add("selected keys that threads split", 3, 1, 1500, 700).page_size = 16;
  for (const std::int64_t heads : {4, 34}) {
    Problem& problem = add("selected blocks under every option", heads, 3, 70, 5);
    problem.top_k_block = 8;
    problem.top_k_per_head = problem.alibi = problem.sinks = true;
    problem.window_left = 50;
    problem.softcap = 5;
    problem.dropout = 0.2;
  }
}

void add_latent_cases(Catalogue& cases) {
  for (const bool served : {false, true}) {
    Problem& problem =
        cases.add("V lies in K", served ? 16 : 2, served ? 1 : 5, 67, served ? 576 : 40).problem;
    problem.kv_heads = 1;
    problem.value_dim = served ? 512 : 24;
    problem.shared_kv = true;
    if (served) problem.scale = 1 / std::sqrt(192.0);
  }
}

void add_structure_cases(Catalogue& cases) {
  for (const Causal causal : {Causal::none, Causal::top_left}) {
    Problem& problem = cases.add("documents that end inside tiles", 1, 135, 135, 16).problem;
    problem.documents = Documents{{1, 63, 5, 66}};
    problem.causal = causal;
  }
  for (const std::int64_t prefix : {3, 66, 200}) {
    Problem& problem = cases.add("prefix", 1, 70, 70, 16).problem;
    problem.causal = Causal::top_left;
    problem.prefix_len = prefix;
  }
  Problem& windowed = cases.add("prefix under a window", 1, 20, 20, 16).problem;
  windowed.causal = Causal::top_left;
  windowed.prefix_len = 9;
  windowed.window_left = 4;
  for (const std::int64_t queries : {1, 70, 90}) {
    Problem& problem = cases.add("chunks follow the diagonal", 1, queries, 75, 16).problem;
    problem.chunk_size = 24;
    problem.causal = queries == 70 ? Causal::none : Causal::bottom_right;
  }
  for (const std::int64_t block : {7, 64, 128}) {
    const std::int64_t length = block == 7 ? 40 : 2 * block + 5;
    Problem& problem = cases.add("a block mask for each head", 2, length, length, 16).problem;
    problem.kv_heads = 1;
    problem.block_sparsity = BlockSparsity{block, 0.6};
  }
}

void add_lse_cases(Catalogue& cases) {
  const auto add = [&](const char* name, std::int64_t queries, std::int64_t keys) -> Problem& {
    Problem& problem = cases.add(name, 2, queries, keys, 16).problem;
    problem.return_lse = true;
    return problem;
  };
  add("LSE", 33, 70).batch = 2;
  add("LSE of a row with no key", 9, 4).causal = Causal::bottom_right;
  add("LSE with a sink", 3, 5).sinks = true;
  add("LSE with split keys", 1, 1300).kv_heads = 1;
  Problem& ragged = add("LSE of empty sequences", 5, 17);
  ragged.batch = 3;
  ragged.ragged = Ragged{{3, 0, 5}, {17, 5, 0}};
}

}  // namespace

std::vector<Probe> option_cases(DType dtype, Pass pass) {
  Catalogue cases(dtype, pass);
  add_shape_cases(cases);
  add_option_cases(cases);
  add_cache_cases(cases, dtype);
  add_mixed_cache_cases(cases, dtype);
  add_selection_cases(cases);
  add_latent_cases(cases);
  add_structure_cases(cases);
  add_lse_cases(cases);
  return cases.finish();
}

}  // namespace sdpa::test
