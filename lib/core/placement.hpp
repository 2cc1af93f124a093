// Where a problem's `view` puts each tensor in the device's memory, and which pages are in use.
#pragma once

#include "core/tensors.hpp"
#include "support/thread_pool.hpp"

namespace sdpa {

struct Placement {
  TensorSpec spec;
  Extents strides{};
  std::size_t storage = 0;  ///< Tensors with the same number are slices of one allocation.
  std::int64_t offset = 0;  ///< In elements, from the start of that.
  std::int64_t reach = 0;   ///< How many elements the storage must have.
  /// Under View::far: the tensor is this many dense pieces, with only address space between them.
  std::int64_t pieces = 0;
  std::int64_t piece_stride = 0;

  bool is_packed() const { return offset == 0 && strides == spec.view.strides; }
};

/// In the order of tensor_specs.
std::vector<Placement> placements(const Problem& problem, DeviceKind device);
/// The memory that the view takes, beyond that of the packed tensors. Address space is not counted.
double view_bytes(const Problem& problem);
/// Whether the view starts each row that it moves, but for the mask's, at a multiple of 16 bytes.
bool has_aligned_rows(const Problem& problem);

/// How many of a sequence's first keys are in pages wholly before every query's window. A server frees those.
std::int64_t keys_in_freed_pages(const Problem& problem, std::int64_t entry);

/// Between host tensors of one shape and type, with any strides.
void copy_tensor(const TensorView& from, const TensorView& to, ThreadPool& pool);

}  // namespace sdpa
