// The inner loops' arithmetic, on every instruction set, more closely than a whole kernel can show it.
#include "kernels/cpu/loops.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/dtype.hpp"
#include "kernels/cpu/integer_loops.hpp"
#include "kernels/cpu/kernels.hpp"

using namespace sdpa;
using namespace sdpa::kernels;
using namespace sdpa::kernels::cpu;

namespace {

template <class Body>
void on_each_instruction_set(const Body& body) {
  for (const std::string& name : instruction_sets()) {
    INFO(name);
    use_instruction_set(name);
    body();
  }
  use_instruction_set(instruction_sets().front());
}

bool same(double left, double right) { return left == right || (std::isnan(left) && std::isnan(right)); }

void check_conversions(Element element, DType dtype) {
  constexpr Index count = 1 << 16;
  std::vector<std::uint16_t> halves(count);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> wide(count);
  void* row = halves.data();
  loops().floats.widen({&row, 1, count, element}, {wide.data(), count});
  Index wrong = 0;
  for (Index at = 0; at < count; ++at) wrong += same(wide[at], load_element(row, dtype, at)) ? 0 : 1;
  CHECK(wrong == 0);

  // Each value, the tie with the next one, and the float past that tie.
  for (const int variant : {0, 1, 2}) {
    std::vector<float> values = wide;
    for (Index at = 0; variant > 0 && at + 1 < count; ++at) {
      values[at] = wide[at] / 2 + wide[at + 1] / 2;
      if (variant == 2) values[at] = std::nextafter(values[at], wide[at + 1]);
    }
    const float one = 1;
    loops().floats.narrow({values.data(), count}, &one, 0, {&row, 1, count, element});
    for (Index at = 0; at < count; ++at) {
      // Instructions that convert to bfloat16 flush a denormal float to zero.
      if (std::fpclassify(values[at]) == FP_SUBNORMAL) continue;
      wrong += same(load_element(row, dtype, at), round_to(dtype, values[at])) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

/// In units of the type's epsilon.
template <class T>
double worst_error(const std::vector<T>& results, const std::vector<T>& inputs,
                   long double (*exact)(long double)) {
  double worst = 0;
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    const auto error = static_cast<double>(std::abs(results[at] / exact(inputs[at]) - 1));
    if (!(error <= worst)) worst = std::isnan(error) ? 1 : error;
  }
  return worst / std::numeric_limits<T>::epsilon();
}

template <class T>
void check_functions() {
  constexpr Index count = 8192;
  std::vector<T> inputs(count);
  for (Index at = 0; at < count; ++at) inputs[at] = static_cast<T>(-0.0123 * static_cast<double>(at));
  std::vector<T> results = inputs;
  row_loops<T>().exponentiate(results.data(), count, 1, 0);
  CHECK(results[0] == 1);
  CHECK(worst_error(results, inputs, [](long double x) { return std::exp2(x); }) < 1);

  for (Index at = 0; at < count; ++at)
    inputs[at] = static_cast<T>((at % 2 == 0 ? 1 : -1) * std::exp(static_cast<double>(at - 6000) / 300));
  results = inputs;
  row_loops<T>().score(results.data(), count, {.softcap = 1}, {.visible = {0, count}}, nullptr);
  CHECK(worst_error(results, inputs, [](long double x) { return std::tanh(x); }) < 3);
}

}  // namespace

TEST_CASE("every half-precision value converts exactly, and rounds to nearest even") {
  on_each_instruction_set([] {
    check_conversions(Element::float16, DType::float16);
    check_conversions(Element::bfloat16, DType::bfloat16);
  });
}

TEST_CASE("the exponential is within one epsilon, and the softcap's tanh within three") {
  on_each_instruction_set([] {
    check_functions<float>();
    check_functions<double>();
  });
}

TEST_CASE("fixed point multiplies short numbers exactly, and measures what it takes from others") {
  constexpr Index length = 38, columns = 16;
  CHECK(integer_loops_for(Element::float32) == nullptr);
  on_each_instruction_set([] {
    const IntegerLoops* integers = integer_loops_for(Element::float16);
    if (integers == nullptr) return;
    std::vector<float> values(length * columns), words(length / 2 * columns), units(columns);
    for (Index at = 0; at < length * columns; ++at)
      values[at] = std::ldexp(static_cast<float>(at * 37 % 201 - 100), static_cast<int>(at % columns) - 8);
    const auto round = [&] {
      return integers->round_features({{values.data(), columns}, length, columns},
                                      {{words.data(), columns}, units.data()}, {});
    };
    CHECK(round().error_squares == 0);

    std::vector<float> found(columns * columns), expected(columns * columns);
    integers->multiply({.a = words.data(),
                        .a_row_stride = 1,
                        .a_step_stride = columns,
                        .b = {words.data(), columns},
                        .c = {found.data(), columns},
                        .rows = columns,
                        .columns = columns,
                        .steps = length / 2,
                        .row_units = units.data(),
                        .column_units = units.data()});
    for (Index at = 0; at < columns * columns; ++at) {
      for (Index step = 0; step < length; ++step)
        expected[at] += values[step * columns + at / columns] * values[step * columns + at % columns];
    }
    CHECK(found == expected);

    const float lost = units[3] / 4;
    values[3] += lost;
    CHECK(round().error_squares == lost * lost);
    CHECK(round().error_sum == lost);
    values[3] = NAN;
    CHECK(std::isinf(round().squares));
  });
}

TEST_CASE("a product is exact, and gets through its lookahead, however much there is to fetch") {
  constexpr Index rows = 27;
  constexpr Index most_steps = 37;
  std::vector<float> left(rows * most_steps), right(most_steps * widest_panel);
  std::iota(left.begin(), left.end(), 0.0F);
  for (std::size_t at = 0; at < right.size(); ++at) right[at] = static_cast<float>(at % 7);
  const auto check = [&](Index columns, Index steps, Index fetched) {
    const std::vector<void*> addresses(fetched, left.data());
    Lookahead lookahead{addresses.data(), addresses.data() + fetched, 512};
    lookahead.spread_over(3);
    std::vector<float> found(rows * columns), expected(rows * columns);
    loops().floats.multiply({left.data(),
                             most_steps,
                             1,
                             {right.data(), widest_panel},
                             {found.data(), columns},
                             rows,
                             columns,
                             steps,
                             false,
                             nullptr,
                             &lookahead});
    for (Index at = 0; at < rows * columns; ++at) {
      for (Index step = 0; step < steps; ++step)
        expected[at] += left[at / columns * most_steps + step] * right[step * widest_panel + at % columns];
    }
    CHECK(found == expected);
    if (steps == most_steps) CHECK(lookahead.next == lookahead.end);
  };
  on_each_instruction_set([&] {
    for (const Index columns : {loops().floats.lanes, loops().panel}) {
      for (const Index steps : {Index{1}, Index{3}, most_steps}) {
        for (const Index fetched : {0, 2, 11, 200}) check(columns, steps, fetched);
      }
    }
  });
}
