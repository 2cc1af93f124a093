// Attention in the patterns that oneDNN's graph API fuses.
#pragma once

#include <sdpa/plugin.h>

#include "graph.hpp"

namespace sdpa::onednn {

class Attention {
 public:
  /// The queries of all the heads that share a KV head are cut into `parts`, which oneDNN takes for heads.
  /// Throws a Refusal if it does not fuse that. The call must outlive this.
  Attention(const SdpaCall& call, const dnnl::engine& engine, std::int64_t parts);
  Attention(const Attention&) = delete;
  Attention& operator=(const Attention&) = delete;

  void compile();
  void forward(dnnl::stream& stream) { forward_.run(stream); }
  void backward(dnnl::stream& stream) { backward_.run(stream); }

 private:
  struct Scores {
    Value query, key, scale, masked;
  };

  bool is_recut() const { return parts_ * problem_.kv_heads != problem_.heads; }
  bool has_parts() const { return parts_ > 1; }
  Dims of_queries(std::int64_t width) const;
  Dims of_keys(std::int64_t width, std::int64_t parts = 1) const;
  Dims stacked(const Dims& dims) const;
  Value input(Graph& graph, const DLTensor* tensor) const;
  Value statistics(Graph& graph);
  Value bias(Graph& graph);
  Scores scores(Graph& graph);
  void build_forward();
  void build_backward();

  const SdpaProblem& problem_;
  const SdpaTensors& tensors_;
  /// Of the graph that is being built. A flat one has the batch and the KV heads on one axis.
  std::int64_t parts_;
  bool is_flat_ = false;
  Graph forward_;
  Graph backward_;
  std::map<Dims, std::vector<float>> biases_;
  std::vector<float> statistics_;
};

/// The memory that it takes besides the tensors, at most.
std::int64_t expected_bytes(const SdpaCall& call, std::int64_t parts);

/// Whether oneDNN works on one head for each thread. If not, it runs its primitives in turn on all the
/// scores.
bool stays_fused(const SdpaCall& call, std::int64_t parts);

}  // namespace sdpa::onednn
