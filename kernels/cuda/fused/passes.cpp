#include "kernels/cuda/fused/passes.hpp"

#include <algorithm>
#include <numbers>

#include "kernels/common/dropout.hpp"
#include "kernels/cuda/fused/query_sums.hpp"

namespace sdpa::kernels::cuda {
namespace {

/// Within these bounds a number, its reciprocal and its product with log2(e) are all normal floats.
constexpr double smallest_factor = 1e-30;
constexpr double largest_factor = 1e30;

Scoring scoring_of(const Shape& shape) {
  Scoring scoring;
  scoring.rewritten = shape.scale < smallest_factor || shape.scale > largest_factor || shape.softcap != 0 ||
                      shape.alibi || shape.mask != MaskType::none;
  scoring.scale = static_cast<float>(shape.scale);
  if (shape.softcap != 0) {
    scoring.softcap = static_cast<float>(shape.softcap);
    scoring.scale_over_softcap = static_cast<float>(shape.scale / shape.softcap);
  }
  const double unit = scoring.rewritten ? 1 : shape.scale;
  scoring.unit = static_cast<float>(unit);
  scoring.log2_unit = static_cast<float>(unit * std::numbers::log2e);
  // No query is further than max_extent from any key.
  scoring.window_left = static_cast<int>(std::min(shape.window_left, max_extent));
  scoring.window_right = static_cast<int>(std::min(shape.window_right, max_extent));
  scoring.dropout_threshold = dropout_threshold(shape.dropout);
  scoring.keep_scale = static_cast<float>(1 / (1 - shape.dropout));
  return scoring;
}

/// No position reaches max_extent, so a longer run acts as one of that length does.
Divisor run_of(std::int64_t length) { return Divisor::of(std::clamp<std::int64_t>(length, 1, max_extent)); }

Structure structure_of(const Shape& shape) {
  return {.any = shape.prefix_len > 0 || shape.chunk_size > 0 || shape.documents > 0,
          .prefix_len = static_cast<int>(std::min(shape.prefix_len, max_extent)),
          .chunked = shape.chunk_size > 0,
          .chunk_size = run_of(shape.chunk_size)};
}

BlockMaskLayout block_mask_of(const Shape& shape) {
  if (shape.sparse_block == 0) return {};
  return {run_of(shape.sparse_block), static_cast<int>(divide_up(shape.seq_len, shape.sparse_block)),
          static_cast<int>(divide_up(shape.kv_len, shape.sparse_block))};
}

bool is_aligned(const BackwardParams& params) {
  const ForwardParams& forward = params.forward;
  const std::int64_t vector_size = forward.shape.element == Element::float32 ? 4 : 8;
  const auto aligned = [&](const Rows& rows) {
    return reinterpret_cast<std::uintptr_t>(rows.data) % 16 == 0 &&
           (rows.batch_stride | rows.head_stride | rows.row_stride) % vector_size == 0;
  };
  return (forward.shape.head_dim | forward.shape.value_dim) % vector_size == 0 &&
         std::ranges::all_of(std::initializer_list<Rows>{forward.q, forward.k, forward.v, forward.out,
                                                         params.grad_out, params.dq, params.dk, params.dv},
                             aligned);
}

/// Runs `kernel` over an output of `height` rows and `width` columns, for each `group` heads of each
/// sequence.
void launch_tiles(const FusedKernel& kernel, FusedArguments arguments, std::int64_t group,
                  std::int64_t height, std::int64_t width, void* stream) {
  const Shape& shape = arguments.params.forward.shape;
  arguments.group = Divisor::of(group);
  arguments.groups_per_kv_head = Divisor::of(shape.heads / shape.kv_heads / group);
  arguments.tiles = static_cast<int>(divide_up<std::int64_t>(height, kernel.owned));
  arguments.slices = Divisor::of(divide_up<std::int64_t>(width, kernel.slice));
  const std::int64_t tasks = std::int64_t{arguments.tiles} * arguments.splits.value * arguments.slices.value;
  launch(kernel.entry, {tasks, shape.heads / group, shape.batch}, kernel.block, stream, arguments);
}

/// The rows that the forward pass's tiles cover. Under top_k each query starts a tile.
std::int64_t tiled_height(const Shape& shape, const FusedKernel& kernel) {
  if (shape.top_k == 0) return group_height(shape);
  return shape.seq_len * divide_up<std::int64_t>(group_size(shape), kernel.owned) * kernel.owned;
}

/// As many as fill the GPU once, while each has enough keys to outweigh its partial result.
int count_splits(const Shape& shape, const ForwardKernels& kernels, const Gpu& gpu) {
  const FusedKernel& kernel = kernels.attend;
  // An invariant kernel splits a whole batch as it would one sequence. That would waste much memory on long
  // queries, and the lengths of a ragged batch are not known here.
  constexpr std::int64_t most_decoded_rows = 128;
  if (kernels.is_batch_invariant && (shape.ragged || group_height(shape) > most_decoded_rows)) return 1;
  const std::int64_t min_keys_per_split = std::max(4 * kernel.streamed, 128);
  std::int64_t splits = std::int64_t{gpu.multiprocessors} * resident_blocks(kernel, gpu);
  for (const std::int64_t blocks :
       {kernels.is_batch_invariant ? 1 : shape.batch, shape.heads / group_size(shape),
        divide_up<std::int64_t>(tiled_height(shape, kernel), kernel.owned),
        divide_up<std::int64_t>(shape.value_dim, kernel.slice)}) {
    splits /= std::max<std::int64_t>(blocks, 1);
  }
  const std::int64_t before =
      shape.centre_top_left ? std::min(shape.window_left, shape.seq_len) : shape.window_left;
  std::int64_t keys = std::min(shape.kv_len, before + shape.window_right + kernel.owned);
  if (shape.chunk_size > 0) keys = std::min(keys, shape.chunk_size + kernel.owned);
  if (shape.top_k > 0) keys = shape.top_k * shape.top_k_block;
  splits = std::min(splits, keys / min_keys_per_split);
  // The kernel multiplies a count of tiles by a split's number, in 32 bits.
  splits = std::min(splits, 2 * max_extent / (std::max(shape.kv_len, keys) / kernel.streamed + 1));
  return static_cast<int>(std::clamp<std::int64_t>(splits, 1, max_splits));
}

template <auto Choose>
std::int64_t forward_workspace(const Shape& shape, const Gpu& gpu) {
  return SplitLayout(shape, count_splits(shape, Choose(shape, gpu), gpu)).workspace.bytes();
}

template <auto Choose>
void forward(const ForwardParams& params, void* workspace, const Gpu& gpu, void* stream) {
  const Shape& shape = params.shape;
  const ForwardKernels kernels = Choose(shape, gpu);
  FusedArguments arguments = arguments_of({params});
  SplitLayout(shape, count_splits(shape, kernels, gpu)).bind(arguments, workspace);
  arguments.tiles_per_query = Divisor::of(divide_up<std::int64_t>(group_size(shape), kernels.attend.owned));
  launch_tiles(kernels.attend, arguments, group_size(shape), tiled_height(shape, kernels.attend),
               shape.value_dim, stream);
  merge_splits(kernels.combine, arguments, stream);
}

struct BackwardLayout {
  WorkspaceLayout workspace;
  std::int64_t terms;
  std::int64_t named_keys;

  explicit BackwardLayout(const Shape& shape)
      : terms(workspace.add({shape.heads, shape.total_queries, sizeof(RowTerms)})),
        named_keys(NamedKeys::of(shape).add_to(workspace, shape)) {}
};

std::int64_t backward_workspace(const Shape& shape) { return BackwardLayout(shape).workspace.bytes(); }

template <auto Choose>
void backward(const BackwardParams& params, void* workspace, const Gpu& /*gpu*/, void* stream) {
  const Shape& shape = params.forward.shape;
  const BackwardKernels kernels = Choose(shape);
  FusedArguments arguments = arguments_of(params);
  const BackwardLayout layout(shape);
  arguments.row_terms = array_at<RowTerms>(workspace, layout.terms);
  arguments.named_keys.words = array_at<std::uint32_t>(workspace, layout.named_keys);
  launch_marking(kernels.mark_keys, {params.forward, arguments.named_keys}, stream);
  launch(kernels.clear_pages, row_grid(shape.page_size, shape.kv_heads, shape.page_count), warp_per_row,
         stream, params);
  launch_tiles(kernels.queries, arguments, group_size(shape), group_height(shape), shape.head_dim, stream);
  launch_tiles(kernels.keys, arguments, shape.heads / shape.kv_heads, shape.kv_len, widest_head(shape),
               stream);
}

struct AtomicLayout {
  WorkspaceLayout workspace;
  std::int64_t terms;
  std::int64_t sums;

  explicit AtomicLayout(const Shape& shape)
      : terms(workspace.add({shape.heads, shape.total_queries, sizeof(RowTerms)})),
        sums(workspace.add({shape.heads, shape.total_queries,
                            divide_up<std::int64_t>(shape.head_dim, added_columns), added_columns,
                            sizeof(float)})) {}
};

void atomic_backward(const BackwardParams& params, void* workspace, const Gpu& gpu, void* stream) {
  const Shape& shape = params.forward.shape;
  launch(flash_backward_kernels(shape).clear_pages,
         row_grid(shape.page_size, shape.kv_heads, shape.page_count), warp_per_row, stream, params);
  with_query_sums(params, workspace, stream, [&](const FusedArguments& arguments) {
    launch_tiles(flash_atomic_backward_kernel(shape, gpu), arguments, shape.heads / shape.kv_heads,
                 shape.kv_len, shape.head_dim, stream);
  });
}

}  // namespace

FusedArguments arguments_of(const BackwardParams& params) {
  const Shape& shape = params.forward.shape;
  return {.params = params,
          .scoring = scoring_of(shape),
          .structure = structure_of(shape),
          .block_mask = block_mask_of(shape),
          .named_keys = NamedKeys::of(shape),
          .page_size = run_of(shape.page_size),
          .aligned = is_aligned(params),
          .scaled = params.forward.q.scale != nullptr || params.forward.k.scale != nullptr};
}

SplitLayout::SplitLayout(const Shape& shape, int count)
    : splits(count), width(static_cast<int>(divide_up<std::int64_t>(shape.value_dim, 8) * 8)) {
  if (splits == 1) return;
  softmax = workspace.add({shape.heads, shape.total_queries, splits, sizeof(PartialSoftmax)});
  out = workspace.add({shape.heads, shape.total_queries, splits, width, sizeof(float)});
}

void SplitLayout::bind(FusedArguments& arguments, void* memory) const {
  arguments.splits = Divisor::of(splits);
  arguments.partial_softmax = array_at<PartialSoftmax>(memory, softmax);
  arguments.partial_out = array_at<float>(memory, out);
  arguments.partial_width = width;
}

void merge_splits(Entry<FusedArguments> combine, const FusedArguments& arguments, void* stream) {
  const Shape& shape = arguments.params.forward.shape;
  if (arguments.splits.value > 1)
    launch(combine, {shape.seq_len, shape.heads, shape.batch}, {max_splits}, stream, arguments);
}

std::int64_t query_sums_workspace(const Shape& shape) { return AtomicLayout(shape).workspace.bytes(); }

void with_query_sums(const BackwardParams& params, void* workspace, void* stream,
                     const std::function<void(const FusedArguments&)>& launch_products) {
  const Shape& shape = params.forward.shape;
  const QuerySumKernels kernels = query_sum_kernels(shape);
  const AtomicLayout layout(shape);
  FusedArguments arguments = arguments_of(params);
  arguments.row_terms = array_at<RowTerms>(workspace, layout.terms);
  arguments.query_sums = array_at<float>(workspace, layout.sums);
  clear(arguments.query_sums, layout.workspace.bytes() - layout.sums, stream);
  launch_tiles(kernels.terms, arguments, group_size(shape), group_height(shape), shape.head_dim, stream);
  launch_products(arguments);
  const std::int64_t rows = rounding_threads * 8 / query_sum_width(shape);
  launch(kernels.round, {divide_up(shape.seq_len, rows), shape.heads, shape.batch}, {rounding_threads},
         stream, arguments);
}

int resident_blocks(const FusedKernel& kernel, const Gpu& gpu) {
  constexpr int reserved_bytes = 1024;  // By the driver, for each block.
  return std::min(kernel.resident,
                  gpu.shared_bytes_per_multiprocessor / (kernel.block.shared_bytes + reserved_bytes));
}

bool is_plain(const Shape& shape) {
  return !scoring_of(shape).rewritten && shape.dropout == 0 && shape.page_size == 0 &&
         !structure_of(shape).any && shape.sparse_block == 0 && shape.cache_element == shape.element;
}

Kernel flash() {
  return {forward_workspace<flash_forward_kernels>, forward<flash_forward_kernels>, backward_workspace,
          backward<flash_backward_kernels>};
}

Kernel flash_atomic() {
  return {forward_workspace<flash_forward_kernels>, forward<flash_forward_kernels>, query_sums_workspace,
          atomic_backward};
}

Kernel efficient() {
  return with_rotation({forward_workspace<efficient_forward_kernels>, forward<efficient_forward_kernels>,
                        backward_workspace, backward<efficient_backward_kernels>},
                       efficient_turn_kernels());
}

}  // namespace sdpa::kernels::cuda
