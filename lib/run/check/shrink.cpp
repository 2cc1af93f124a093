#include "run/check/shrink.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/case_fields.hpp"

namespace sdpa {
namespace {

/// Ascending. A fault at a tile's edge survives only where the remainder does, so those sizes are among them.
std::set<std::int64_t> smaller_sizes(std::int64_t size, std::int64_t least) {
  std::set<std::int64_t> sizes{least, 3, size / 2, size - size / 4, size - size / 16, size - 1};
  for (std::int64_t tile = 1; tile < size; tile *= 2)
    sizes.insert({tile, tile + 1, size % tile, tile + size % tile, size - tile});
  std::erase_if(sizes, [&](std::int64_t other) { return other < least || other >= size; });
  return sizes;
}

void set_ragged(Problem& problem, Ragged ragged) {
  problem.batch = std::ssize(ragged.seq_lens);
  problem.seq_len = std::ranges::max(ragged.seq_lens);
  problem.kv_len = std::ranges::max(ragged.kv_lens);
  problem.ragged = std::move(ragged);
}

/// Cuts the documents to the length, which may have shrunk.
void fit_documents(Problem& problem) {
  if (!problem.documents) return;
  std::int64_t left = problem.seq_len;
  for (std::int64_t& length : problem.documents->lengths) left -= length = std::min(length, left);
  std::erase(problem.documents->lengths, 0);
}

class Shrinker {
 public:
  Shrinker(Probe failing, const std::function<bool(const Probe&)>& fails)
      : best_(std::move(failing)), problem_(best_.item.problem), fails_(fails) {}

  Probe run() {
    do {
      improved_ = false;
      drop_special_inputs();
      drop_options();
      // A tensors file fixes the shapes.
      if (best_.item.tensors.empty()) {
        simplify_inputs();
        shrink_heads();
        problem_.ragged ? shrink_ragged() : shrink_lengths();
        shrink_pair(&Problem::head_dim, &Problem::value_dim);
      }
      shrink_option(&Problem::window_left, 0);
      shrink_option(&Problem::window_right, 0);
      shrink_option(&Problem::page_size, 1);
      for (const auto member : {&Problem::prefix_len, &Problem::chunk_size})
        shrink_size(problem_.*member, 1,
                    [=](Problem& problem, std::int64_t size) { problem.*member = size; });
      for (const auto member : {&Problem::top_k, &Problem::top_k_block}) {
        if (best_.item.tensors.empty())
          shrink_size(problem_.*member, 1,
                      [=](Problem& problem, std::int64_t size) { problem.*member = size; });
      }
    } while (improved_);
    return best_;
  }

 private:
  bool adopt_if_failing(Probe candidate) {
    const Case& item = candidate.item;
    if (item.tensors.empty()) candidate.fit_mask();
    fit_documents(candidate.item.problem);
    if (!candidate.is_valid() || !fails_(candidate)) return false;
    best_ = std::move(candidate);
    return improved_ = true;
  }

  bool attempt_case(const std::function<void(Case&)>& change) {
    Probe candidate = best_;
    change(candidate.item);
    return candidate.item != best_.item && adopt_if_failing(std::move(candidate));
  }

  bool attempt(const std::function<void(Problem&)>& change) {
    return attempt_case([&](Case& item) { change(item.problem); });
  }

  void shrink_size(std::int64_t size, std::int64_t least,
                   const std::function<void(Problem&, std::int64_t)>& set) {
    for (const std::int64_t smaller : smaller_sizes(size, least)) {
      if (attempt([&](Problem& problem) { set(problem, smaller); })) return;
    }
  }

  void drop_special_inputs() {
    if (Probe candidate = best_; std::exchange(candidate.edit, {})) adopt_if_failing(std::move(candidate));
    for (const ValuePattern* pattern : std::vector(best_.patterns)) {
      Probe candidate = best_;
      std::erase(candidate.patterns, pattern);
      adopt_if_failing(std::move(candidate));
    }
  }

  bool is_fixed_by_inputs(std::string_view field) const {
    if (field == "tensors_layout" || (best_.edit && field == "mask")) return true;
    return !best_.item.tensors.empty() &&
           (field == "mask" || field == "ragged" || field == "alibi" || field == "sinks" ||
            field == "documents" || field == "block_sparsity" || field == "shared_kv" ||
            field.starts_with("top_k"));
  }

  /// From the last, since an option may need an earlier one.
  void drop_options() {
    for (const CaseField& field : case_fields() | std::views::reverse) {
      if (!is_set(field, best_.item) || is_fixed_by_inputs(field.name)) continue;
      attempt_case([&](Case& item) { turn_off(field, item); });
    }
    if (problem_.causal == Causal::bottom_right)
      attempt([](Problem& problem) { problem.causal = Causal::top_left; });
    if (problem_.pass == Pass::backward)
      attempt([](Problem& problem) { problem.pass = Pass::forward_backward; });
  }

  void simplify_inputs() {
    if (problem_.block_sparsity) {
      shrink_size(problem_.block_sparsity->block, 1,
                  [](Problem& problem, std::int64_t size) { problem.block_sparsity->block = size; });
    }
    attempt([](Problem& problem) { problem.dtype = DType::float32; });
    if (best_.edit) return;
    // One scale of each sign, so that failures of one kind end as one case.
    if (problem_.scale.value_or(0) != 0)
      attempt([](Problem& problem) { problem.scale = std::copysign(2.0, *problem.scale); });
  }

  void shrink_heads() {
    const std::int64_t group = problem_.heads / problem_.kv_heads;
    shrink_size(problem_.kv_heads, 1, [=](Problem& problem, std::int64_t heads) {
      problem.kv_heads = heads;
      problem.heads = heads * group;
    });
    shrink_size(group, 1,
                [](Problem& problem, std::int64_t size) { problem.heads = problem.kv_heads * size; });
  }

  /// Together first: many kernels take, and some faults need, the two equal.
  void shrink_pair(std::int64_t Problem::* first, std::int64_t Problem::* second) {
    shrink_size(std::max(problem_.*first, problem_.*second), 1, [=](Problem& problem, std::int64_t size) {
      for (const auto member : {first, second}) problem.*member = std::min(problem.*member, size);
    });
    for (const auto member : {first, second})
      shrink_size(problem_.*member, 1, [=](Problem& problem, std::int64_t size) { problem.*member = size; });
  }

  void shrink_lengths() {
    shrink_size(problem_.batch, 1, [](Problem& problem, std::int64_t size) { problem.batch = size; });
    shrink_pair(&Problem::seq_len, &Problem::kv_len);
  }

  void shrink_ragged() {
    for (std::int64_t run = problem_.batch / 2; run > 0; run /= 2) {
      for (std::int64_t start = problem_.batch - run; start >= 0 && problem_.batch > run; start -= run) {
        attempt([=](Problem& problem) {
          Ragged ragged = *problem.ragged;
          for (auto* lengths : {&ragged.seq_lens, &ragged.kv_lens})
            lengths->erase(lengths->begin() + start, lengths->begin() + start + run);
          set_ragged(problem, std::move(ragged));
        });
      }
    }
    for (std::int64_t entry = 0; entry < problem_.batch; ++entry) {
      for (const auto lengths : {&Ragged::seq_lens, &Ragged::kv_lens}) {
        shrink_size((*problem_.ragged.*lengths)[entry], 1, [=](Problem& problem, std::int64_t length) {
          Ragged ragged = *problem.ragged;
          (ragged.*lengths)[entry] = length;
          set_ragged(problem, std::move(ragged));
        });
      }
    }
  }

  void shrink_option(std::optional<std::int64_t> Problem::* member, std::int64_t least) {
    shrink_size((problem_.*member).value_or(least), least,
                [=](Problem& problem, std::int64_t size) { problem.*member = size; });
  }

  Probe best_;
  const Problem& problem_;
  const std::function<bool(const Probe&)>& fails_;
  bool improved_ = false;
};

}  // namespace

void turn_off(const CaseField& option, Case& item) {
  option.set(item, option.get({.problem = {.head_dim = item.problem.head_dim, .dtype = item.problem.dtype}}));
}

Probe shrink(Probe failing, const std::function<bool(const Probe&)>& fails) {
  return Shrinker(std::move(failing), fails).run();
}

}  // namespace sdpa
