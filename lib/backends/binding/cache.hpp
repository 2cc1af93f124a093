// A call's K and V in a quantised type, with their scales, in one block of the caller's memory.
#pragma once

#include "backends/binding/call.hpp"
#include "support/thread_pool.hpp"

namespace sdpa::binding {

class CacheLayout {
 public:
  /// Throws Unsupported if the type does not suit the head sizes.
  explicit CacheLayout(const PackedCall& packed);

  std::int64_t bytes() const { return bytes_; }
  const Tensors& tensors() const { return tensors_; }
  /// These two need the block, k and v on the host, and the last two contiguous.
  void store(const TensorView& k, const TensorView& v, ThreadPool& pool) const;
  /// It also turns a rotated cache back.
  void restore(const TensorView& k, const TensorView& v, ThreadPool& pool) const;

 private:
  Problem problem_;
  Tensors tensors_;
  std::int64_t bytes_ = 0;
};

}  // namespace sdpa::binding
