// One sequence of a batch as a call of its own, from the tensors that a worker has saved.
#pragma once

#include "core/addressing.hpp"
#include "core/case.hpp"
#include "core/encodings/safetensors.hpp"

namespace sdpa {

class SavedBatch {
 public:
  SavedBatch(Case item, const std::filesystem::path& saved);

  /// The sequence's inputs are written to `tensors_path`, with the batch's scales, so that they are stored in
  /// the same bits.
  Case alone(std::int64_t entry, const std::filesystem::path& tensors_path) const;
  /// How the sequence's output or LSE differs from that of `single`, its own call. Nothing if no bit does.
  std::optional<std::string> difference(std::int64_t entry, const SavedBatch& single) const;

 private:
  /// The bytes of one sequence's part of a tensor, which comes to `shape`.
  std::string part_of(std::string_view name, TensorMember member, std::int64_t entry,
                      const Extents& shape) const;

  Case item_;
  MappedFile file_;
  Safetensors index_;
};

}  // namespace sdpa
