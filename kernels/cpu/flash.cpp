// flash: one pass over the keys with an online softmax. See flash_panels.hpp, flash_decode.hpp and
// flash_backward.hpp.
#include "kernels/cpu/flash_backward.hpp"
#include "kernels/cpu/flash_decode.hpp"
#include "kernels/cpu/flash_panels.hpp"

namespace sdpa::kernels::cpu {
namespace {

class FlashForward {
 public:
  static Tiling tiling(const Shape& shape, int threads) { return choose_tiling(shape, threads, 1, 1); }

  FlashForward(Arena& arena, const Shape& shape, const Tiling& tiling)
      : block(arena, tiling.rows), panels_(arena, shape, tiling), decode_(arena, shape) {}

  void attend(const ForwardParams& params, Range keys, const Output& output) {
    // The backward pass must get the very same scores again, and it sums them in the panels' order.
    if (block.size() <= FlashDecode::most_rows && params.row_statistics == nullptr) {
      decode_.attend(params, block, keys, output);
    } else {
      panels_.attend(params, block, keys, output);
    }
  }

  QueryBlock block;

 private:
  FlashPanels panels_;
  FlashDecode decode_;
};

}  // namespace

Kernel flash() { return kernel_of<ForwardPass<FlashForward>, BackwardPass<FlashBackward>>(); }

}  // namespace sdpa::kernels::cpu
