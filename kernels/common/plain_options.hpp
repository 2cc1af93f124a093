#pragma once

#include <cstdint>

namespace sdpa::kernels {

/// The options that reach a kernel just as a case states them. Problem and Shape both start with these, so a
/// new one needs no code to carry it across.
struct PlainOptions {
  bool alibi = false;
  bool sinks = false;
  double dropout = 0;
  std::uint64_t dropout_seed = 0;
  bool shared_kv = false;  ///< V is the first columns of K.
  bool return_lse = false;
  std::int64_t prefix_len = 0;   ///< Only under a causal mask: keys that it hides from no query.
  std::int64_t chunk_size = 0;   ///< Zero is off.
  std::int64_t top_k = 0;        ///< How many indices name a query's keys. Zero is off.
  std::int64_t top_k_block = 1;  ///< Index i stands for so many keys, from key i * top_k_block.
  bool top_k_per_head = false;   ///< Each KV head has its own indices.
  bool kv_rotation = false;  ///< K and V are stored turned, so a kernel turns q, and turns the output back.

  bool operator==(const PlainOptions&) const = default;
};

}  // namespace sdpa::kernels
