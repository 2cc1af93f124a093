#include "inputs/storage.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/dtype.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t guard_bytes = 4096;
/// On each side of a far tensor's pieces, of which there may be many.
constexpr std::int64_t piece_guard_bytes = 128;

/// Address space, which takes memory only where it is touched.
Buffer map_sparsely(std::int64_t bytes, bool is_far) {
  const auto size = static_cast<std::size_t>(bytes);
  void* const memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    const std::string amount = format_bytes(static_cast<double>(bytes));
    if (!is_far) throw OutOfMemory("could not allocate " + amount);
    throw Unsupported({fmt::format(
        "view is far, and this process may not map {} of address space for a tensor; see ulimit -v",
        amount)});
  }
  if (is_far) {
    madvise(memory, size, MADV_NOHUGEPAGE);  // Each piece would take 2 MiB.
    madvise(memory, size, MADV_DONTDUMP);
  }
  return {memory, [size](void* held) { munmap(held, size); }};
}

char* start_of(const Buffer& buffer) { return static_cast<char*>(buffer.get()) + guard_bytes; }

TensorView placed_in(const Buffer& buffer, const Placement& tensor, DeviceId device) {
  const TensorView& dense = tensor.spec.view;
  return {start_of(buffer) + bytes_of(dense.dtype, tensor.offset), dense.dtype, dense.shape, tensor.strides,
          device};
}

}  // namespace

Storage::Storage(std::span<const Placement> tensors, Device& device) : device_(device) {
  const Placement& first = tensors.front();
  const DType dtype = first.spec.view.dtype;
  size_ = bytes_of(dtype, std::ranges::max(tensors, {}, &Placement::reach).reach);
  const bool is_far = first.pieces > 0;
  if (is_far) size_ += piece_guard_bytes;
  if (!is_far) runs_.push_back({0, size_});
  for (std::int64_t piece = 0; piece < first.pieces; ++piece) {
    runs_.push_back({bytes_of(dtype, first.offset + piece * first.piece_stride) - piece_guard_bytes,
                     byte_size(first.spec.view) / first.pieces + 2 * piece_guard_bytes});
  }

  const std::int64_t whole = size_ + 2 * guard_bytes;
  const bool on_cpu = device.id().kind == DeviceKind::cpu;
  buffer_ = is_far && on_cpu ? map_sparsely(whole, is_far) : device.allocate(whole);
  if (!on_cpu) image_ = map_sparsely(whole, is_far);
  for (const std::int64_t start : {-guard_bytes, size_})
    device.fill(start_of(buffer_) + start, poison, guard_bytes);
  for (const Run& run : runs_) {
    device.fill(start_of(buffer_) + run.start, poison, run.size);
    if (image_) std::memset(start_of(image_) + run.start, poison, static_cast<std::size_t>(run.size));
  }
}

TensorView Storage::on_device(const Placement& tensor) const {
  return placed_in(buffer_, tensor, device_.id());
}

TensorView Storage::image_of(const Placement& tensor) const {
  return placed_in(image_ ? image_ : buffer_, tensor, {});
}

void Storage::send() {
  if (!image_) return;
  for (const Run& run : runs_)
    device_.upload(start_of(buffer_) + run.start, start_of(image_) + run.start, run.size);
}

void Storage::fetch() {
  if (!image_) return;
  for (const Run& run : runs_)
    device_.download(start_of(image_) + run.start, start_of(buffer_) + run.start, run.size);
}

bool Storage::guard_is_damaged(bool after) const {
  std::array<std::uint8_t, guard_bytes> guard{};
  device_.download(guard.data(), start_of(buffer_) + (after ? size_ : -guard_bytes), guard_bytes);
  return std::ranges::count(guard, poison) != guard_bytes;
}

std::int64_t Storage::bytes_in_use() const {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(start_of(image_ ? image_ : buffer_));
  std::int64_t count = 0;
  for (const Run& run : runs_)
    count += run.size - std::count(bytes + run.start, bytes + run.start + run.size, poison);
  return count;
}

}  // namespace sdpa
