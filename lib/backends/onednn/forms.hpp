// The ways to cut a case's queries into what oneDNN takes for heads, and the choice among them.
#pragma once

#include <memory>

#include "attention.hpp"

namespace sdpa::onednn {

/// Values for Attention's `parts`, the likeliest first. Throws a Refusal if SDPA_PEER_FORM leaves none.
std::vector<std::int64_t> ways_to_cut(const SdpaCall& call);

class Forms {
 public:
  Forms(const SdpaCall& call, const dnnl::engine& engine, std::vector<std::int64_t> ways);

  /// The first call times them all, and keeps one: which is fastest depends on the shape and the processor.
  Attention& fastest(dnnl::stream& stream);
  /// The ways that `fastest` did not keep.
  const std::vector<std::int64_t>& runners_up() const { return ways_; }

 private:
  std::vector<std::int64_t> ways_;
  std::vector<std::unique_ptr<Attention>> forms_;
};

/// Of all the forms together.
std::int64_t expected_bytes(const SdpaCall& call);

}  // namespace sdpa::onednn
