// Lists of rows' addresses. Decoding does so little with a key that listing it one at a time would show.
#include "kernels/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sdpa::kernels::cpu::HWY_NAMESPACE {

static_assert(sizeof(void*) == sizeof(Index));

inline void enumerate(std::byte* start, Index step, Index count, void** to) {
  auto addresses = hn::MulAdd(hn::Iota(Tag<Index>(), 0), splat(step), splat(reinterpret_cast<Index>(start)));
  const auto leap = hn::Mul(splat(step), splat(lanes<Index>));
  Index row = 0;
  for (; row + lanes<Index> <= count; row += lanes<Index>, addresses = hn::Add(addresses, leap))
    store(addresses, reinterpret_cast<Index*>(to + row));
  for (; row < count; ++row) to[row] = start + row * step;
}

inline void deal(void* const* from, Index count, Index share, Index bytes, void** to) {
  static_assert(dealt_streams == 4);
  const auto moved = [&](Index row) HWY_ATTR {
    return hn::Add(load(reinterpret_cast<const Index*>(from + row)), splat(bytes));
  };
  share -= share % lanes<Index>;
  for (Index row = 0; row < share; row += lanes<Index>) {
    hn::StoreInterleaved4(moved(row), moved(share + row), moved(2 * share + row), moved(3 * share + row),
                          Tag<Index>(), reinterpret_cast<Index*>(to + dealt_streams * row));
  }
  Index row = dealt_streams * share;
  for (; row + lanes<Index> <= count; row += lanes<Index>)
    store(moved(row), reinterpret_cast<Index*>(to + row));
  for (; row < count; ++row) to[row] = static_cast<std::byte*>(from[row]) + bytes;
}

}  // namespace sdpa::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
