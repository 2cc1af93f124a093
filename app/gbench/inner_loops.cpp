// The CPU kernels' inner loops, on one thread and in the caches, as inner/LOOP/INSTRUCTION_SET.
#include <benchmark/benchmark.h>

#include "kernels/cpu/arena.hpp"

namespace sdpa::kernels::cpu {
namespace {

constexpr Index keys = 120;
constexpr Index features = 128;

/// Its floats are also ordinary numbers when read as two halves of either kind.
class Buffer {
 public:
  Buffer(Index rows, Index stride) : floats_(rows * stride + line, 0.7519F), stride_(stride) {
    for (Index row = 0; row < rows + stream_overrun; ++row) addresses_.push_back(matrix().row(row % rows));
  }

  Matrix<float> matrix() {
    const auto address = reinterpret_cast<std::uintptr_t>(floats_.data());
    return {floats_.data() + line - address / sizeof(float) % line, stride_};
  }
  RowList list(Element element) const { return {addresses_.data(), keys, features, element}; }

 private:
  static constexpr Index line = cache_line / sizeof(float);

  std::vector<float> floats_;
  Index stride_;
  std::vector<void*> addresses_;
};

Buffer key_rows() { return {keys, padded_stride<float>(features)}; }

template <class Body>
void repeat(benchmark::State& state, const char* unit, Index amount, const Body& body) {
  while (state.KeepRunning()) {
    body();
    benchmark::ClobberMemory();
  }
  state.counters[unit] = {static_cast<double>(amount), benchmark::Counter::kIsIterationInvariantRate};
}

void multiply_adds(benchmark::State& state, const Loops& all, Element /*element*/) {
  constexpr Index rounds = 1000;
  const auto operations = static_cast<Index>(all.limits.multiply_floats(rounds));
  repeat(state, "FLOP/s", operations, [&] { all.limits.multiply_floats(rounds); });
}

void keys_by_queries(benchmark::State& state, const Loops& all, Element element) {
  const Operands& operands = operands_for(element);
  Buffer left = key_rows(), right(features, all.panel), scores(keys, all.panel);
  const Product<float> product{
      left.matrix().data, left.matrix().stride,        1, right.matrix(), scores.matrix(), keys,
      all.panel,          features / operands.per_word};
  repeat(state, "FLOP/s", 2 * keys * features * all.panel, [&] { operands.multiply(product); });
}

void values_by_weights(benchmark::State& state, const Loops& all, Element element) {
  const Operands& operands = operands_for(element);
  Buffer left = key_rows(), weights(keys, all.panel), sums(features, all.panel);
  const Product<float> product{left.matrix().data,
                               1,
                               left.matrix().stride,
                               weights.matrix(),
                               sums.matrix(),
                               features,
                               all.panel,
                               keys / operands.per_word,
                               true};
  repeat(state, "FLOP/s", 2 * keys * features * all.panel, [&] { operands.multiply(product); });
}

void softmax_tile(benchmark::State& state, const Loops& all, Element /*element*/) {
  Buffer scores(keys, all.panel), totals(3, all.panel);
  const Tile tile{scores.matrix(), keys, all.panel};
  const Matrix<float> rows = totals.matrix();
  repeat(state, "scores/s", keys * all.panel,
         [&] { all.tiles.exponentiate(tile, 1, rows.row(0), rows.row(1), rows.row(2)); });
}

void softmax_row(benchmark::State& state, const Loops& all, Element /*element*/) {
  constexpr Index count = 256;
  Buffer scores(1, count);
  float* row = scores.matrix().data;
  repeat(state, "scores/s", count, [&] { all.floats.exponentiate(row, count, 1, 0); });
}

void pack_values(benchmark::State& state, const Loops& /*all*/, Element element) {
  Buffer from = key_rows(), to = key_rows();
  const auto pack = operands_for(element).pack_across;
  repeat(state, "elements/s", keys * features, [&] { pack(from.list(element), to.matrix()); });
}

void transpose(benchmark::State& state, const Loops& all, Element /*element*/) {
  Buffer from = key_rows(), to(features, all.panel);
  repeat(state, "elements/s", all.panel * features,
         [&] { all.floats.transpose(from.matrix(), all.panel, features, to.matrix()); });
}

void decode(benchmark::State& state, const Loops& /*all*/, Element element) {
  const StreamLoops& streams = streams_for(element, operands_for(element));
  Buffer cache = key_rows(), queries = key_rows(), scores = key_rows(), sums = key_rows();
  repeat(state, "FLOP/s", 4 * stream_rows * keys * features, [&] {
    streams.score(queries.matrix(), stream_rows, cache.list(element), scores.matrix());
    streams.accumulate(scores.matrix(), stream_rows, cache.list(element), sums.matrix());
  });
}

bool register_loops() {
  struct Entry {
    const char* name;
    void (*body)(benchmark::State&, const Loops&, Element);
    Element element = Element::float32;
  };
  const std::initializer_list<Entry> entries{
      {"multiply_add_peak", multiply_adds},
      {"keys_by_queries/float32", keys_by_queries},
      {"keys_by_queries/bfloat16", keys_by_queries, Element::bfloat16},
      {"values_by_weights/float32", values_by_weights},
      {"values_by_weights/bfloat16", values_by_weights, Element::bfloat16},
      {"softmax_tile", softmax_tile},
      {"softmax_row", softmax_row},
      {"pack/float32", pack_values},
      {"pack/float16", pack_values, Element::float16},
      {"pack/bfloat16", pack_values, Element::bfloat16},
      {"transpose", transpose},
      {"decode/float32", decode},
      {"decode/float16", decode, Element::float16},
      {"decode/bfloat16", decode, Element::bfloat16},
  };
  for (const std::string& set : instruction_sets()) {
    for (const Entry& entry : entries) {
      benchmark::RegisterBenchmark("inner/" + (entry.name + ("/" + set)),
                                   [set, entry](benchmark::State& state) {
                                     const std::string before = current_instruction_set();
                                     use_instruction_set(set);
                                     entry.body(state, loops(), entry.element);
                                     use_instruction_set(before);
                                   });
    }
  }
  return true;
}

const bool registered = register_loops();

}  // namespace
}  // namespace sdpa::kernels::cpu
