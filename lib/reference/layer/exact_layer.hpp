// A layer in float64. Its attention is the reference's own, told that q, k and v come with errors.
#pragma once

#include "reference/judgement.hpp"

namespace sdpa::reference {

/// The same tokens in each of some entries of the batch.
struct TokenSample {
  std::vector<std::int64_t> entries, tokens;
  /// A token's gradient needs every query whose grad_out is not zero.
  bool has_gradients = false;
};

/// As many whole sequences as the depth pays for, or else some tokens of one.
TokenSample choose_tokens(const Problem& layer, CheckDepth depth, std::uint64_t seed);

/// Writes a record for each token: the variance of plain arithmetic's error, summed over the row, and then
/// the row. `dx` is empty without gradients.
void compute_layer(const Problem& layer, const Tensors& host, DeviceKind device, const TokenSample& sample,
                   std::span<double> out, std::span<double> dx, ThreadPool& pool);

/// As thin_for_spot_check.
void thin_layer_gradient(const Problem& layer, const Tensors& host, std::uint64_t seed);

}  // namespace sdpa::reference
