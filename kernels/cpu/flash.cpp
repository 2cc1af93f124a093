// flash: one pass over the keys with an online softmax. See flash_panels.hpp, flash_decode.hpp and
// flash_backward.hpp.
#include "kernels/cpu/flash_backward.hpp"
#include "kernels/cpu/flash_decode.hpp"
#include "kernels/cpu/flash_panels.hpp"

namespace sdpa::kernels::cpu {
namespace {

/// The backward pass must get the very same scores again, and it sums them in the panels' order.
bool decodes(const ForwardParams& params, Index rows) {
  return rows <= FlashDecode::most_rows && params.row_statistics == nullptr;
}

/// Decodes without the keys that a mask tensor hides at either end, as padding is.
class TrimmedDecode {
 public:
  static Tiling tiling(const Shape& shape, int threads) { return FlashDecode::tiling(shape, threads); }

  TrimmedDecode(Arena& arena, const Shape& shape, const Tiling& tiling)
      : survey_(arena, shape, tiling.rows, tiling.rows), decode_(arena, shape, tiling) {}

  void attend(Job job) {
    survey_.take(job.params, job.block, job.keys);
    job.keys = survey_.shown(0, job.keys);
    decode_.attend(job);
  }

 private:
  MaskSurvey survey_;
  FlashDecode decode_;
};

/// Chooses block by block, since a ragged batch may mix prefill with decoding.
class FlashForward {
 public:
  static Tiling tiling(const Shape& shape, int threads) {
    const bool may_be_fixed = integer_loops_for(shape) != nullptr;
    // Each block of queries converts the keys again. Where that is dear, it pays to outgrow the second cache.
    const bool converts =
        may_be_fixed || shape.cache_element != shape.element || shape.value_element != shape.element;
    Tiling tiling = choose_tiling(shape, threads, converts ? 0.25 : 1, 1);
    if (may_be_fixed) tiling.keys = std::min<Index>(tiling.keys, fixed_point_keys);
    // Longer sums are up to 2% faster, and a float32 output shows their rounding.
    if (shape.element == Element::float32) tiling.keys = std::min<Index>(tiling.keys, 64);
    return tiling;
  }

  FlashForward(Arena& arena, const Shape& shape, const Tiling& tiling)
      : panels_(arena, shape, tiling), decode_(arena, shape, tiling) {}

  void attend(const Job& job) {
    if (decodes(job.params, job.block.size())) {
      decode_.attend(job);
    } else {
      panels_.attend(job);
    }
  }

 private:
  FlashPanels panels_;
  TrimmedDecode decode_;
};

Index group_rows(const Shape& shape) { return shape.seq_len * heads_per_group(shape); }

Index forward_workspace(const Shape& shape, int threads) {
  const Index bytes = workspace_of<ForwardPass<FlashForward>>(shape, threads);
  if (group_rows(shape) > FlashDecode::most_rows || shape.sparse_block != 0 || shape.top_k != 0) return bytes;
  return std::max(bytes, workspace_of<ForwardPass<TrimmedDecode>>(shape, threads));
}

void forward(const ForwardParams& params, void* workspace, const Workers& workers) {
  if (decodes(params, group_rows(params.shape)) && FlashDecode::bundles_pay(params)) {
    run_pass<ForwardPass<TrimmedDecode>>(params, params.shape, workspace, workers);
  } else {
    run_pass<ForwardPass<FlashForward>>(params, params.shape, workspace, workers);
  }
}

}  // namespace

Kernel flash() {
  Kernel kernel = kernel_of<ForwardPass<FlashForward>, BackwardPass<FlashBackward>>();
  kernel.forward_workspace = forward_workspace;
  kernel.forward = forward;
  return kernel;
}

}  // namespace sdpa::kernels::cpu
