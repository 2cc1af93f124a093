// Carves buffers out of a workspace. With no memory it only counts, so sizes and layout cannot disagree.
#pragma once

#include <cstddef>
#include <limits>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

namespace sdpa::kernels::cpu {

constexpr Index divide_up(Index count, Index step) { return count / step + (count % step != 0 ? 1 : 0); }
constexpr Index round_up(Index count, Index step) { return divide_up(count, step) * step; }

inline Index saturating_product(Index left, Index right) {
  Index product = 0;
  return __builtin_mul_overflow(left, right, &product) ? std::numeric_limits<Index>::max() : product;
}

/// A row stride of an odd number of cache lines, which spreads a column over all the sets of a cache.
template <class T>
Index padded_stride(Index columns) {
  constexpr Index line = cache_line / sizeof(T);
  return saturating_product(divide_up(columns, line) | 1, line);
}

class Arena {
 public:
  Arena() = default;
  explicit Arena(void* memory) : memory_(static_cast<std::byte*>(memory)) {}

  template <class T>
  T* array(Index count) {
    T* start = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    const Index lines = divide_up(saturating_product(count, sizeof(T)), cache_line);
    if (__builtin_add_overflow(used_, saturating_product(lines, cache_line), &used_))
      used_ = std::numeric_limits<Index>::max();
    return start;
  }

  template <class T>
  Matrix<T> matrix(Index rows, Index columns) {
    const Index stride = padded_stride<T>(columns);
    return {array<T>(saturating_product(rows, stride)), stride};
  }

  Index used() const { return used_; }

 private:
  std::byte* memory_ = nullptr;
  Index used_ = 0;
};

/// Room for each thread to build a Scratch(arena, arguments...).
template <class Scratch>
class PerThread {
 public:
  template <class... Arguments>
  PerThread(Arena& arena, int threads, const Arguments&... arguments) {
    Arena counter;
    [[maybe_unused]] const Scratch sized(counter, arguments...);
    bytes_ = counter.used();
    memory_ = arena.array<std::byte>(saturating_product(bytes_, threads));
  }

  template <class... Arguments>
  Scratch make(int thread, const Arguments&... arguments) const {
    Arena arena(memory_ + thread * bytes_);
    return Scratch(arena, arguments...);
  }

 private:
  std::byte* memory_ = nullptr;
  Index bytes_ = 0;
};

/// The workspace of a Pass(arena, shape, threads).
template <class Pass>
Index workspace_of(const Shape& shape, int threads) {
  Arena counter;
  [[maybe_unused]] const Pass sized(counter, shape, threads);
  return counter.used();
}

template <class Pass, class Params>
void run_pass(const Params& params, const Shape& shape, void* workspace, const Workers& workers) {
  Arena arena(workspace);
  Pass(arena, shape, workers.count).run(params, workers);
}

/// The entry points of a kernel whose two passes are built as above.
template <class Forward, class Backward>
Kernel kernel_of() {
  return {workspace_of<Forward>,
          [](const ForwardParams& params, void* workspace, const Workers& workers) {
            run_pass<Forward>(params, params.shape, workspace, workers);
          },
          workspace_of<Backward>,
          [](const BackwardParams& params, void* workspace, const Workers& workers) {
            run_pass<Backward>(params, params.forward.shape, workspace, workers);
          }};
}

}  // namespace sdpa::kernels::cpu
