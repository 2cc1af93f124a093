// Holds a layer's output, and the gradient of its input, against float64.
#pragma once

#include "core/implementation.hpp"
#include "reference/layer/exact_layer.hpp"

namespace sdpa {

class LayerJudge final : public OutputJudge {
 public:
  /// `own` is empty, or else takes the place of our float64 layer.
  LayerJudge(const Problem& layer, const Tensors& host, const JudgeOptions& options, ThreadPool& pool,
             OwnReference own = {});

  Judgement judge() override;
  const std::vector<double>& kept() const override { return records_; }
  void adopt(std::vector<double> kept) override;

 private:
  std::size_t records_per_tensor() const;
  std::size_t record_count() const { return records_per_tensor() * (sample_.has_gradients ? 2 : 1); }
  void compute();
  Deviation judge_tensor(std::string_view name, TensorView Tensors::* member, std::span<const double> records,
                         Judgement& judgement) const;

  const Problem& layer_;
  const Tensors& host_;
  JudgeOptions options_;
  ThreadPool& pool_;
  OwnReference own_;
  reference::TokenSample sample_;
  std::vector<double> records_;  ///< As compute_layer writes them: the output's, and then the gradient's.
};

}  // namespace sdpa
