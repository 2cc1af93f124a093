// The right matrix is packed once, in panels as wide as a register tile. A task then takes a block of the
// result. For each stretch of the sum it packs its rows of the left matrix, which stay in the second cache
// while one panel after another lies in the first.
#include "kernels/cpu/projection.hpp"

#include "kernels/cpu/blocks.hpp"

namespace sdpa::kernels::cpu {
namespace {

constexpr Index block_rows = 16 * product_rows;
constexpr Index most_block_columns = 512;
constexpr Index panel_bytes = Index{16} << 10;

template <class T>
struct Packing {
  Index per_word;
  void (*multiply)(const Product<T>& product);
  typename Transposer<T>::Pack along, across;
};

template <class T>
Packing<T> packing_of(Element element) {
  if constexpr (std::is_same_v<T, double>) {
    const RowLoops<double>& doubles = loops().doubles;
    return {1, doubles.multiply, doubles.widen, doubles.widen};
  } else {
    const Operands& operands = operands_for(element);
    return {operands.per_word, operands.multiply, operands.pack_along, operands.pack_across};
  }
}

template <class T>
class BlockedProduct {
 public:
  BlockedProduct(Arena& arena, const MatrixProduct& product, int threads)
      : product_(product),
        packing_(packing_of<T>(product.element)),
        panel_(loops().panel * Index{sizeof(float)} / Index{sizeof(T)}),
        stretch_(packing_.per_word * even_step(words_in(product.left.columns),
                                               std::max<Index>(panel_bytes / panel_ / Index{sizeof(T)}, 128),
                                               16)),
        height_(round_up(words_in(product.left.columns), 16)),
        block_columns_(even_step(product.result.columns, most_block_columns, panel_)),
        panels_(arena.array<T>(saturating_product(round_up(product.result.columns, panel_), height_))),
        scratch_(arena, threads, *this) {}

  void run(const Workers& workers) const {
    const Index across = divide_up(product_.result.columns, block_columns_);
    const auto for_each_block = [&](Index length, Index step, auto work) {
      workers.run(divide_up(length, step) * across, [&](Index task, int thread) {
        const Index first = task / across * step;
        const Index column = task % across * block_columns_;
        (this->*work)(scratch_.make(thread, *this), {first, std::min(length, first + step)},
                      {column, std::min(product_.result.columns, column + block_columns_)});
      });
    };
    for_each_block(product_.left.columns, stretch_, &BlockedProduct::pack_right);
    for_each_block(product_.result.rows, block_rows, &BlockedProduct::multiply_block);
  }

 private:
  struct Buffers {
    Buffers(Arena& arena, const BlockedProduct& owner)
        : addresses(arena.array<void*>(std::max(owner.stretch_, block_rows))),
          transposer(arena, Shape{.head_dim = owner.words_in(owner.stretch_)}),
          left(owner.product_.left.transposed ? arena.matrix<T>(owner.words_in(owner.stretch_), block_rows)
                                              : arena.matrix<T>(block_rows, owner.words_in(owner.stretch_))),
          sums(arena.matrix<T>(block_rows, owner.block_columns_)) {}

    void** addresses;
    Transposer<T> transposer;
    Matrix<T> left, sums;
  };

  Index words_in(Index steps) const { return divide_up(steps, packing_.per_word); }
  Matrix<T> panel_at(Index step, Index column) const {
    return {panels_ + column * height_ + words_in(step) * panel_, panel_};
  }

  /// A part of a matrix, by its rows in memory.
  RowList list(const Buffers& buffers, const DenseMatrix& matrix, Range rows, Range columns) const {
    if (matrix.transposed) std::swap(rows, columns);
    const Index pitch = bytes_of(product_.element, matrix.row_stride());
    std::byte* const start =
        static_cast<std::byte*>(matrix.data) + rows.begin * pitch + bytes_of(product_.element, columns.begin);
    loops().addresses.enumerate(start, pitch, length_of(rows), buffers.addresses);
    return {buffers.addresses, length_of(rows), length_of(columns), product_.element};
  }

  void pack_right(const Buffers& buffers, Range steps, Range columns) const {
    for (Index column = columns.begin; column < columns.end; column += panel_) {
      const RowList part =
          list(buffers, product_.right, steps, {column, std::min(columns.end, column + panel_)});
      if (product_.right.transposed) {
        buffers.transposer.pack(packing_.along, part, words_in(length_of(steps)),
                                panel_at(steps.begin, column));
      } else {
        packing_.across(part, panel_at(steps.begin, column));
      }
    }
  }

  void multiply_block(const Buffers& buffers, Range rows, Range columns) const {
    const RowLoops<T>& loops = row_loops<T>();
    const bool transposed = product_.left.transposed;
    if (product_.accumulate) loops.widen(list(buffers, product_.result, rows, columns), buffers.sums);
    for (Index step = 0; step < product_.left.columns; step += stretch_) {
      const Range steps{step, std::min(product_.left.columns, step + stretch_)};
      (transposed ? packing_.across : packing_.along)(list(buffers, product_.left, rows, steps),
                                                      buffers.left);
      for (Index column = columns.begin; column < columns.end; column += panel_) {
        packing_.multiply({.a = buffers.left.data,
                           .a_row_stride = transposed ? 1 : buffers.left.stride,
                           .a_step_stride = transposed ? buffers.left.stride : 1,
                           .b = panel_at(step, column),
                           .c = buffers.sums.from(0, column - columns.begin),
                           .rows = length_of(rows),
                           .columns = round_up(std::min(panel_, columns.end - column), loops.lanes),
                           .steps = words_in(length_of(steps)),
                           .accumulate = product_.accumulate || step > 0});
      }
    }
    write_rows(buffers.sums, T{1}, list(buffers, product_.result, rows, columns));
  }

  const MatrixProduct& product_;
  Packing<T> packing_;
  Index panel_, stretch_, height_, block_columns_;
  T* panels_;
  PerThread<Buffers> scratch_;
};

template <class Use>
void with_blocked_product(Arena& arena, const MatrixProduct& product, int threads, const Use& use) {
  if (product.element == Element::float64) return use(BlockedProduct<double>(arena, product, threads));
  use(BlockedProduct<float>(arena, product, threads));
}

}  // namespace

std::int64_t product_workspace(const MatrixProduct& product, int threads) {
  Arena counter;
  with_blocked_product(counter, product, threads, [](const auto& /*sized*/) {});
  return counter.used();
}

void multiply_matrices(const MatrixProduct& product, void* workspace, const Workers& workers) {
  Arena arena(workspace);
  with_blocked_product(arena, product, workers.count, [&](const auto& blocked) { blocked.run(workers); });
}

}  // namespace sdpa::kernels::cpu
