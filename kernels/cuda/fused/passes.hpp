// The host's side of `flash` and `efficient`: which kernels run, on what grid, with what workspace.
#pragma once

#include <algorithm>

#include "kernels/cuda/fused/arguments.hpp"
#include "kernels/cuda/rotation.hpp"

namespace sdpa::kernels::cuda {

/// A compiled kernel, with the sizes of its Tiling.
struct FusedKernel {
  Entry<FusedArguments> entry;
  BlockSize block;
  int owned;
  int streamed;
  int slice;
  int resident;
};

struct ForwardKernels {
  FusedKernel attend;
  Entry<FusedArguments> combine;
  bool is_batch_invariant = false;  ///< How a sequence's keys are split must then follow from it alone.
};

struct BackwardKernels {
  FusedKernel queries;
  FusedKernel keys;
  Entry<BackwardParams> clear_pages;
  Entry<KeyMarking> mark_keys = nullptr;  ///< For top_k.
};

struct QuerySumKernels {
  FusedKernel terms;
  Entry<FusedArguments> round;
};

ForwardKernels flash_forward_kernels(const Shape& shape, const Gpu& gpu);
BackwardKernels flash_backward_kernels(const Shape& shape);
FusedKernel flash_atomic_backward_kernel(const Shape& shape, const Gpu& gpu);
QuerySumKernels query_sum_kernels(const Shape& shape);
ForwardKernels efficient_forward_kernels(const Shape& shape, const Gpu& gpu);
FusedKernel efficient_gathering_kernel(Element of_tiles);
TurnKernels efficient_turn_kernels();
BackwardKernels efficient_backward_kernels(const Shape& shape);

/// All but the grid's shape and the workspace.
FusedArguments arguments_of(const BackwardParams& params);

/// Where the blocks that split a tile's keys leave their results.
struct SplitLayout {
  int splits;
  int width;  ///< value_dim, rounded up to whole tensor-core tiles.
  std::int64_t softmax = 0;
  std::int64_t out = 0;
  WorkspaceLayout workspace;

  SplitLayout(const Shape& shape, int count);
  void bind(FusedArguments& arguments, void* memory) const;
};

/// Launches `combine`, if the keys were split.
void merge_splits(Entry<FusedArguments> combine, const FusedArguments& arguments, void* stream);

/// For a backward pass in five products.
std::int64_t query_sums_workspace(const Shape& shape);
/// Calls `launch_products` between the kernels that prepare the row terms and dQ's sums, and that round
/// those.
void with_query_sums(const BackwardParams& params, void* workspace, void* stream,
                     const std::function<void(const FusedArguments&)>& launch_products);

/// The blocks that fit in one multiprocessor's registers and shared memory.
int resident_blocks(const FusedKernel& kernel, const Gpu& gpu);

/// Whether a kernel of Level::plain can take the shape's options.
bool is_plain(const Shape& shape);

inline std::int64_t widest_head(const Shape& shape) { return std::max(shape.head_dim, shape.value_dim); }

/// The query heads that a block which owns queries serves together. Under a block mask each head needs other
/// keys, and together they could skip few.
inline std::int64_t group_size(const Shape& shape) {
  return shape.sparse_block != 0 ? 1 : shape.heads / shape.kv_heads;
}

/// The rows of one such group, in one sequence.
inline std::int64_t group_height(const Shape& shape) { return shape.seq_len * group_size(shape); }

}  // namespace sdpa::kernels::cuda
