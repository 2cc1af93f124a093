// One allocation on a device, between guard bytes, that holds one tensor or several.
#pragma once

#include <span>

#include "core/device.hpp"
#include "core/placement.hpp"

namespace sdpa {

class Storage {
 public:
  /// Every byte starts as this, which is NaN in each floating type.
  static constexpr std::uint8_t poison = 0xff;

  /// Throws OutOfMemory, or Unsupported if there is not the address space for a far tensor.
  Storage(std::span<const Placement> tensors, Device& device);

  TensorView on_device(const Placement& tensor) const;
  /// With the device's strides. On the CPU it is the device's memory; elsewhere `send` and `fetch` copy it.
  TensorView image_of(const Placement& tensor) const;
  void send();
  void fetch();

  /// Whether the guard before the storage, or that after it, was written to.
  bool guard_is_damaged(bool after) const;
  /// How many bytes of the image are not poison, wherever a tensor or its padding is.
  std::int64_t bytes_in_use() const;

 private:
  /// Bytes from the start of the storage.
  struct Run {
    std::int64_t start, size;
  };

  Device& device_;
  std::int64_t size_ = 0;
  std::vector<Run> runs_;  ///< All of it that is ever touched, but for the two guards.
  Buffer buffer_;
  Buffer image_;
};

}  // namespace sdpa
