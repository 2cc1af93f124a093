// A case's tensors in a safetensors file.
#pragma once

#include <span>

#include "core/case.hpp"
#include "core/encodings/safetensors.hpp"
#include "core/tensors.hpp"
#include "inputs/source_values.hpp"
#include "support/thread_pool.hpp"

namespace sdpa {

class TensorFile {
 public:
  /// Throws an InputError unless it is a safetensors file with a four-dimensional q, k and v, and with
  /// no tensor of an unknown name.
  explicit TensorFile(const std::string& path, Layout layout = Layout::bhsd);

  std::string content_hash() const;
  /// Throws an InputError if the content no longer has this hash, unless that is empty.
  void check_unchanged(const std::string& hash) const;
  /// The sizes, dtype, mask, ALiBi, sinks and top_k that the file sets.
  Problem problem() const;
  /// Throws an InputError that names both readings, if its shapes look like (batch, length, heads, dim).
  void check_layout_is_clear() const;
  /// Throws an InputError if the file has the offsets of a ragged batch, and the problem other lengths.
  void check_lengths(const Problem& problem) const;
  /// Throws an InputError if a tensor in the file is not as this problem needs it.
  void check_fits(const Problem& problem) const;
  /// Empty if the file has none.
  std::vector<std::uint8_t> block_mask(const Problem& problem) const;
  /// False if the file has none.
  bool load_key_indices(const Problem& problem, std::span<std::int32_t> indices) const;
  GivenScales scales() const;
  /// False if the file does not have that tensor.
  bool load(const Problem& problem, const TensorSpec& spec, const Tensors& host, ThreadPool& pool) const;

 private:
  /// Under our name or PyTorch's.
  const StoredTensor* find(std::string_view name) const;
  bool is_swapped(std::string_view name) const;
  /// In our order.
  Extents shape_of(std::string_view name) const;
  void check_v_lies_in_k() const;
  void check_scales(const Problem& problem) const;
  const StoredTensor* find_fitting(const Problem& problem, TensorMember member) const;
  const StoredTensor* find_fitting(const Problem& problem, const TensorSpec& spec) const;

  std::string path_;
  Layout layout_;
  MappedFile file_;
  Safetensors index_;
};

/// Writes the inputs, and the outputs if asked, so that the file can serve as a case's `tensors`. The inputs
/// are the `source` values; with the outputs go those that the backend got, dequantised, and their scales.
void save_tensors(const std::string& path, const Problem& problem, const Tensors& host, const Tensors& source,
                  ThreadPool& pool, bool with_outputs = true);

}  // namespace sdpa
