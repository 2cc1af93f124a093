// The mask that a user's function gives for one case, at a bit for each entry.
#pragma once

#include <filesystem>
#include <span>

#include "core/tensors.hpp"

namespace sdpa {

class MaskBits {
 public:
  /// `shape` has 1 where the mask is broadcast. Every key starts hidden.
  explicit MaskBits(const Extents& shape);

  std::int64_t rows() const { return shape_[0] * shape_[1] * shape_[2]; }
  /// From a byte for each key.
  void set_row(std::int64_t row, std::span<const std::uint8_t> entries);
  std::string_view bytes() const;

  /// What is left of the keys that the problem's other options let each query see.
  VisibleWork work_in(const Problem& problem) const;

  /// Fills a bool tensor from a file that holds `bytes`.
  static void unpack(const std::filesystem::path& file, const TensorView& mask);

 private:
  Extents shape_;
  std::int64_t words_per_row_;
  std::vector<std::uint64_t> words_;
};

}  // namespace sdpa
