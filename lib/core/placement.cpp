#include "core/placement.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/dtype.hpp"
#include "core/visibility.hpp"

namespace sdpa {
namespace {

/// The batch, the heads and the length, from the outermost in memory.
using AxisOrder = std::array<std::size_t, 3>;

/// Whole blocks of every type, and a multiple of 16 bytes.
constexpr std::int64_t row_padding = 32;
constexpr std::int64_t page_bytes = 4096;

/// The inputs that a view may move. Each one's place in this list gives it an arrangement of its own.
constexpr std::array viewed{&Tensors::q, &Tensors::k, &Tensors::v, &Tensors::grad_out, &Tensors::mask};

std::int64_t rank_among_viewed(const Placement& tensor) {
  return std::ranges::find(viewed, tensor.spec.member) - viewed.begin();
}

AxisOrder order_of(Layout layout) { return layout == Layout::bhsd ? AxisOrder{0, 1, 2} : AxisOrder{0, 2, 1}; }

/// Lays out rows that start `pitch` elements apart, in a grid of the first three extents.
void stack_rows(Placement& tensor, const Extents& grid, const AxisOrder& order, std::int64_t pitch) {
  tensor.reach = pitch;
  for (const std::size_t axis : {order[2], order[1], order[0]}) {
    tensor.strides[axis] = tensor.reach;
    tensor.reach *= grid[axis];
  }
}

/// As slices of one projection's output. In bshd a token's row has all of q's heads, then K's, then V's. In
/// bhsd each head's row has q, K and V.
void fuse(const Problem& problem, Placement& q, Placement& k, Placement& v) {
  const bool by_token = problem.layout == Layout::bshd;
  const auto width_of = [&](const Placement& tensor) {
    return tensor.spec.view.shape[3] * (by_token ? tensor.spec.view.shape[1] : 1);
  };
  const auto slice = [&](Placement& tensor, Extents grid, std::int64_t pitch, std::int64_t start) {
    if (by_token) grid[1] = 1;
    stack_rows(tensor, grid, order_of(problem.layout), pitch);
    if (by_token) tensor.strides[1] = tensor.spec.view.shape[3];
    tensor.offset = start;
  };
  const TensorView &queries = q.spec.view, &keys = k.spec.view;
  const std::int64_t cache_width = width_of(k) + width_of(v);
  slice(q, queries.shape, width_of(q) + cache_width, 0);
  if (v.spec.view.dtype != keys.dtype) {
    // One buffer holds one type, so each is a slice of a buffer of its own.
    slice(k, keys.shape, 2 * width_of(k), 0);
    slice(v, keys.shape, 2 * width_of(v), width_of(v));
    return;
  }
  const bool same_type = queries.dtype == keys.dtype;
  if (same_type && queries.shape[0] == keys.shape[0] && queries.shape[2] == keys.shape[2]) {
    slice(k, queries.shape, width_of(q) + cache_width, width_of(q));
    slice(v, queries.shape, width_of(q) + cache_width, width_of(q) + width_of(k));
  } else {
    // The keys are not the queries' tokens, so their rows follow those of q.
    const std::int64_t start = same_type ? q.reach : 0;
    slice(k, keys.shape, cache_width, start);
    slice(v, keys.shape, cache_width, start + width_of(k));
    v.reach = k.reach += start;
  }
  if (same_type) k.storage = q.storage;
  v.storage = k.storage;
}

/// By an odd count, so that it is not aligned either.
void shift(Placement& tensor) {
  tensor.offset = (2 * rank_among_viewed(tensor) + 1) * traits_of(tensor.spec.view.dtype).block;
  tensor.reach += tensor.offset;
}

/// q, V and the mask have their last two dimensions transposed. The others take every second element.
void spread_columns(Layout layout, Placement& tensor) {
  const Extents& shape = tensor.spec.view.shape;
  if (has_blocks(tensor.spec.view.dtype)) return;
  if (rank_among_viewed(tensor) % 2 == 0 && shape[2] > 1) {
    tensor.strides = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], 1, shape[2]};
    return;
  }
  stack_rows(tensor, shape, order_of(layout), 2 * shape[3]);
  tensor.strides[3] = 2;
}

/// K's order differs from V's, and grad_out's from the output's, even with one batch entry or one head.
void reorder(Layout layout, Placement& tensor) {
  const auto [batch, outer, inner] = order_of(layout);
  const std::array<AxisOrder, viewed.size()> orders{{{batch, inner, outer},
                                                     {outer, batch, inner},
                                                     {inner, batch, outer},
                                                     {inner, outer, batch},
                                                     {outer, inner, batch}}};
  const Extents& shape = tensor.spec.view.shape;
  const std::int64_t rank = rank_among_viewed(tensor);
  // Rows along a single axis have only one order, so they get a pitch of their own.
  const bool has_one_order = std::count(shape.begin(), shape.begin() + 3, 1) >= 2;
  stack_rows(tensor, shape, orders.at(rank), shape[3] + (has_one_order ? (rank + 1) * row_padding : 0));
  // Room for another tensor's pitch, so that a kernel that takes it reads poison and not out of bounds.
  if (has_one_order) tensor.reach += shape[0] * shape[1] * shape[2] * std::ssize(viewed) * row_padding;
}

/// Stretches the outermost axis, until its last piece lies 2^31 elements from the first.
void stretch(Layout layout, DeviceKind device, Placement& tensor) {
  if (tensor.spec.member == &Tensors::mask) return;
  const TensorView& dense = tensor.spec.view;
  // A plugin counts blocks in bytes, of which the 4-bit types have fewer than elements.
  const std::int64_t distance = std::int64_t{1} << (has_blocks(dense.dtype) ? 32 : 31);
  const AxisOrder order = order_of(layout);
  const auto axis = std::ranges::find_if(order, [&](std::size_t one) { return dense.shape[one] > 1; });
  tensor.pieces = axis == order.end() ? 1 : dense.shape[*axis];
  const std::int64_t piece = element_count(dense.shape) / tensor.pieces;
  if (tensor.pieces > 1) {
    const std::int64_t least = std::max(distance / (tensor.pieces - 1), piece + page_bytes / 2);
    tensor.strides[*axis] = tensor.piece_stride = (least / page_bytes + 1) * page_bytes;
  }
  // An offset that overflows points backwards. On the CPU, where address space is free, it then reads zeros,
  // and the kernel is wrong and does not crash. The rest keeps a small piece and its guards in one page.
  tensor.offset = (device == DeviceKind::cpu || tensor.pieces == 1 ? distance : 0) + 8 * row_padding;
  tensor.reach = tensor.offset + (tensor.pieces - 1) * tensor.piece_stride + piece;
}

template <std::size_t Bytes>
void copy_elements(const char* from, std::int64_t from_stride, char* to, std::int64_t to_stride,
                   std::int64_t count) {
  constexpr auto size = static_cast<std::int64_t>(Bytes);
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride * size, from + i * from_stride * size, Bytes);
}

}  // namespace

std::vector<Placement> placements(const Problem& problem, DeviceKind device) {
  std::vector<Placement> tensors;
  for (const TensorSpec& spec : tensor_specs(problem))
    tensors.push_back({spec, spec.view.strides, tensors.size(), 0, element_count(spec.view.shape)});
  Placement &q = tensors[0], &k = tensors[1], &v = tensors[2];
  if (problem.view == View::fused) fuse(problem, q, k, v);
  for (Placement& tensor : tensors) {
    if (rank_among_viewed(tensor) == std::ssize(viewed)) continue;
    if (problem.view == View::offset) shift(tensor);
    if (problem.view == View::strided) spread_columns(problem.layout, tensor);
    if (problem.view == View::mixed) reorder(problem.layout, tensor);
    if (problem.view == View::far) stretch(problem.layout, device, tensor);
  }
  if (const TensorSpec spec = v.spec; spec.lies_in_k) {
    v = k;
    v.spec = spec;
  }
  return tensors;
}

double view_bytes(const Problem& problem) {
  if (problem.view == View::packed) return 0;
  std::map<std::size_t, std::int64_t> storages;
  for (const Placement& tensor : placements(problem, DeviceKind::cpu)) {
    if (tensor.is_packed() || tensor.spec.lies_in_k) continue;
    const std::int64_t bytes = tensor.pieces > 0
                                   ? byte_size(tensor.spec.view) + tensor.pieces * 2 * page_bytes
                                   : bytes_of(tensor.spec.view.dtype, tensor.reach);
    storages[tensor.storage] = std::max(storages[tensor.storage], bytes);
  }
  double total = 0;
  for (const auto& [storage, bytes] : storages) total += static_cast<double>(bytes);
  return total;
}

bool has_aligned_rows(const Problem& problem) {
  return std::ranges::all_of(placements(problem, DeviceKind::cuda), [](const Placement& tensor) {
    if (tensor.is_packed() || tensor.spec.member == &Tensors::mask) return true;
    return std::ranges::all_of(
        std::array{tensor.offset, tensor.strides[0], tensor.strides[1], tensor.strides[2]},
        [&](std::int64_t elements) { return bytes_of(tensor.spec.view.dtype, elements) % 16 == 0; });
  });
}

std::int64_t keys_in_freed_pages(const Problem& problem, std::int64_t entry) {
  if (!problem.page_size || !problem.window_left || problem.seq_len_of(entry) == 0) return 0;
  const std::int64_t centre = Visibility(problem).centre_of(entry, 0);
  if (centre <= *problem.window_left) return 0;
  return (centre - *problem.window_left) / *problem.page_size * *problem.page_size;
}

void copy_tensor(const TensorView& from, const TensorView& to, ThreadPool& pool) {
  static const std::map<std::int64_t, decltype(&copy_elements<1>)> by_size{
      {1, copy_elements<1>}, {2, copy_elements<2>}, {4, copy_elements<4>}, {8, copy_elements<8>}};
  const Extents& shape = from.shape;
  const auto copy_columns =
      from.strides[3] == 1 && to.strides[3] == 1 ? nullptr : by_size.at(size_of(to.dtype));
  const auto row_bytes = static_cast<std::size_t>(bytes_of(from.dtype, shape[3]));
  const std::int64_t rows = shape[0] * shape[1] * shape[2];
  const std::int64_t chunk = 32768 / shape[3] + 1;
  pool.run((rows + chunk - 1) / chunk, [&](std::int64_t task, int /*thread*/) {
    for (std::int64_t row = task * chunk; row < std::min(rows, (task + 1) * chunk); ++row) {
      const auto row_in = [&](const TensorView& view) {
        return address_in(
            view, row_offset(view, row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]));
      };
      if (copy_columns == nullptr) {
        std::memcpy(row_in(to), row_in(from), row_bytes);
      } else {
        copy_columns(row_in(from), from.strides[3], row_in(to), to.strides[3], shape[3]);
      }
    }
  });
}

}  // namespace sdpa
