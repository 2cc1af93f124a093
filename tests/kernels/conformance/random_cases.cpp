#include <algorithm>

#include "cases.hpp"
#include "core/dtype.hpp"
#include "core/validate.hpp"

namespace sdpa::test {
namespace {

std::int64_t random_length(Random& random, std::int64_t longest) {
  if (random.chance(0.15)) return random.between(1, std::min<std::int64_t>(longest, 4));
  if (random.chance(0.4)) return random.between(1, longest);
  const auto tile = random.pick<std::int64_t>({16, 32, 64, 64});
  const std::int64_t tiles = random.between(1, std::max<std::int64_t>(longest / tile, 1));
  return std::min(longest, tile * tiles + random.between(-1, 1));
}

std::int64_t random_head_size(Random& random, std::int64_t largest) {
  if (random.chance(0.2)) return random.between(1, largest);
  return std::min(largest,
                  random.pick<std::int64_t>({8, 16, 24, 32, 40, 64, 64, 64, 80, 96, 128, 128, 192, 256}));
}

void draw_shape(Random& random, const RandomLimits& limits, Problem& problem) {
  problem.batch = random.between(1, limits.batch);
  const std::int64_t group = random.chance(0.5) ? 1 : random.between(1, limits.heads);
  problem.kv_heads = random.between(1, std::min<std::int64_t>(limits.heads / group, 3));
  problem.heads = problem.kv_heads * group;
  problem.seq_len = random_length(random, limits.length);
  problem.kv_len = random.chance(0.4) ? problem.seq_len : random_length(random, limits.length);
  problem.head_dim = random_head_size(random, limits.head_dim);
  problem.value_dim = random.chance(0.75) ? problem.head_dim : random_head_size(random, limits.head_dim);
  problem.layout = random.pick({Layout::bhsd, Layout::bshd});
}

void draw_ragged(Random& random, Problem& problem) {
  Ragged ragged;
  for (std::int64_t entry = 0; entry < problem.batch; ++entry) {
    ragged.seq_lens.push_back(random.between(0, problem.seq_len));
    ragged.kv_lens.push_back(random.between(0, problem.kv_len));
  }
  ragged.seq_lens[random.between(0, problem.batch - 1)] = problem.seq_len;
  ragged.kv_lens[random.between(0, problem.batch - 1)] = problem.kv_len;
  problem.ragged = std::move(ragged);
}

void draw_options(Random& random, Problem& problem) {
  constexpr double often = 0.3;
  if (random.chance(often)) problem.window_left = random.between(0, problem.kv_len);
  if (random.chance(often)) problem.window_right = random.between(0, problem.kv_len);
  if (random.chance(often)) problem.softcap = random.pick({1.5, 30.0});
  problem.alibi = random.chance(often);
  problem.sinks = random.chance(often);
  if (random.chance(often)) problem.dropout = random.pick({0.1, 0.5});
  if (random.chance(often)) draw_ragged(random, problem);
  if (random.chance(often)) problem.page_size = random.pick<std::int64_t>({1, 5, 16, 64, 256});
}

void draw_cache(Random& random, Problem& problem) {
  const DType cache = cache_dtypes[random.between(0, std::ssize(cache_dtypes) - 1)];
  if (cache != problem.dtype) problem.kv_dtype = cache;
  const std::int64_t block = traits_of(cache).block;
  for (std::int64_t* size : {&problem.head_dim, &problem.value_dim})
    *size = (*size + block - 1) / block * block;
}

void draw_documents(Random& random, Problem& problem) {
  problem.kv_len = problem.seq_len;
  std::vector<std::int64_t>& lengths = problem.documents.emplace().lengths;
  for (std::int64_t left = problem.seq_len; left > 0; left -= lengths.back())
    lengths.push_back(random_length(random, left));
}

void draw_serving_options(Random& random, Problem& problem) {
  constexpr double often = 0.3;
  if (!problem.has_backward() && random.chance(0.5)) draw_cache(random, problem);
  problem.shared_kv = problem.value_dim <= problem.head_dim && random.chance(0.2);
  problem.return_lse = random.chance(often);
  if (!problem.ragged && random.chance(often)) draw_documents(random, problem);
  if (problem.causal != Causal::none && random.chance(often))
    problem.prefix_len = random_length(random, problem.kv_len);
  if (random.chance(often)) problem.chunk_size = random_length(random, problem.kv_len);
  if (!problem.ragged && random.chance(often))
    problem.block_sparsity =
        BlockSparsity{random.pick<std::int64_t>({1, 5, 16, 32, 64, 128}), random.pick({0.25, 0.6})};
}

void draw_selection_and_cache_forms(Random& random, Problem& problem) {
  if (!problem.block_sparsity && random.chance(0.6)) {
    problem.top_k_block = random.pick<std::int64_t>({1, 1, 3, 16});
    problem.top_k = random_length(random, problem.kv_len / problem.top_k_block + 1);
    problem.top_k_per_head = random.chance(0.5);
  }
  const auto try_out = [&](const auto& change) {
    Problem changed = problem;
    change(changed);
    if (random.chance(0.5) && changed.v_dtype != changed.cache_dtype() && !find_fault(changed))
      problem = changed;
  };
  try_out([&](Problem& one) { one.v_dtype = cache_dtypes[random.between(0, std::ssize(cache_dtypes) - 1)]; });
  try_out([](Problem& one) { one.kv_rotation = true; });
}

}  // namespace

Case random_case(Random& random, const RandomLimits& limits, DType dtype, Pass pass) {
  Case item{.name = "random",
            .problem = {.dtype = dtype, .pass = is_quantised(dtype) ? Pass::forward : pass}};
  Problem& problem = item.problem;
  draw_shape(random, limits, problem);
  problem.causal = random.pick({Causal::none, Causal::none, Causal::top_left, Causal::bottom_right});
  if (random.chance(0.2)) problem.scale = random.pick({0.0, -0.15, 0.03, 0.3});
  if (random.chance(0.25))
    item.mask = random.pick({MaskKind::boolean, MaskKind::additive, MaskKind::padding});
  item.distribution = random.pick(
      {Distribution::normal, Distribution::normal, Distribution::uniform, Distribution::outliers});
  // Half of the cases stay plain, as most kernels refuse the rest.
  if (random.chance(0.5)) draw_options(random, problem);
  if (random.chance(0.35)) draw_serving_options(random, problem);
  if (random.chance(0.3)) draw_selection_and_cache_forms(random, problem);
  problem.mask = generated_mask_shape(item.mask, problem);
  return item;
}

}  // namespace sdpa::test
