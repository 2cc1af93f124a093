// Floating-point arithmetic. The approximate functions are more exact here than on a GPU, except for those
// that are coarse enough there to matter: they keep only the bits that the PTX ISA promises.
#include "emulator/instructions/numbers.hpp"

namespace sdpa::emulator {
namespace {

struct Form {
  Type type;
  bool flush, clamp;
};

template <class T, std::size_t>
using Repeat = T;

/// Every type and modifier, computed in double.
Action in_double(Decoding& decoding, Form form, std::size_t count,
                 double (*function)(double, double, double)) {
  const Type type = form.type;
  const double smallest =
      type.width == 64 ? 0x1p-1022 : (type == Type{Type::ieee, 16, type.pair} ? 0x1p-14 : 0x1p-126);
  const auto flushed = [=](double x) {
    return form.flush && std::abs(x) < smallest ? std::copysign(0.0, x) : x;
  };
  return lane_by_lane(decoding, std::vector(count, type), [=](const Values& v) {
    u64 results = 0;
    for (int shift = 0; shift <= (type.pair ? 16 : 0); shift += 16) {
      const auto input = [&](int i) { return flushed(value_of(v[i] >> shift, type)); };
      const double result = flushed(function(input(0), input(1), input(2)));
      results |= bits_of(form.clamp ? saturate(result) : result, type) << shift;
    }
    return results;
  });
}

template <class Function, std::size_t... index>
Action arithmetic(Decoding& decoding, Form form, std::index_sequence<index...> /*indices*/) {
  if (form.type == f32 && !form.clamp) {
    if (!form.flush) return vectorised<Repeat<float, index>...>(decoding, Function());
    return vectorised<Repeat<float, index>...>(
        decoding, [](auto... values) { return flush_subnormal(Function()(flush_subnormal(values)...)); });
  }
  return in_double(decoding, form, sizeof...(index),
                   [](double a, double b, double c) { return Function()(std::array{a, b, c}[index]...); });
}

/// For the common operations: `function` takes `count` floats or doubles.
template <std::size_t count, class Function>
Action arithmetic(Decoding& decoding, Form form, Function /*function*/) {
  return arithmetic<Function>(decoding, form, std::make_index_sequence<count>());
}

/// The other operand if one is NaN; -0 is less than +0.
template <bool greatest>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const {
    const T tied = (std::copysign(T{1}, a) < 0) == greatest ? b : a;
    const T ordered = (a < b) == greatest ? b : a;
    return std::isnan(a) ? b : (std::isnan(b) ? a : (a == b ? tied : ordered));
  }
};

double keep_high_word(double value) { return std::bit_cast<double>(std::bit_cast<u64>(value) >> 32 << 32); }

/// tanh.approx has a relative error of up to 2^-11.
double coarse_tanh(double a, double /*unused*/, double /*unused*/) {
  int exponent = 0;
  const double fraction = std::frexp(std::tanh(a), &exponent);
  return std::ldexp(std::nearbyint(fraction * 0x1p11), exponent - 11);
}

Action special_function(Decoding& decoding, Form form, bool approximate) {
  const Token name = decoding.opcode();
  const auto unary = [&]<class Function>(Function) {
    return in_double(decoding, form, 1, [](double a, double, double) { return Function()(a); });
  };
  if (form.type == f64 && approximate &&
      form.flush) {  // First guesses, which compiled code goes on to refine.
    if (name == "rcp") return unary([](double a) { return keep_high_word(1 / keep_high_word(a)); });
    if (name == "rsqrt")
      return unary([](double a) { return keep_high_word(1 / std::sqrt(keep_high_word(a))); });
  }
  if (name == "rcp") return unary([](double a) { return 1 / a; });
  if (name == "sqrt") return unary([](double a) { return std::sqrt(a); });
  if (name == "rsqrt") return unary([](double a) { return 1 / std::sqrt(a); });
  if (name == "lg2") return unary([](double a) { return std::log2(a); });
  if (name == "sin") return unary([](double a) { return std::sin(a); });
  if (name == "cos") return unary([](double a) { return std::cos(a); });
  if (name == "tanh") return in_double(decoding, form, 1, coarse_tanh);
  Decoding::refuse();
}

Action operation(Decoding& decoding, Form form, bool approximate) {
  const Token name = decoding.opcode();
  if (name == "add") return arithmetic<2>(decoding, form, std::plus());
  if (name == "sub") return arithmetic<2>(decoding, form, std::minus());
  if (name == "mul") return arithmetic<2>(decoding, form, std::multiplies());
  if (name == "div" && approximate) {  // By way of a reciprocal, which is lost below the normal range.
    return arithmetic<2>(decoding, form, [](auto a, auto b) { return a * flush_subnormal(1 / b); });
  }
  if (name == "div") return arithmetic<2>(decoding, form, std::divides());
  if (name == "fma" || name == "mad") {
    return arithmetic<3>(decoding, form, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (name == "neg") return arithmetic<1>(decoding, form, std::negate());
  if (name == "abs") return arithmetic<1>(decoding, form, [](auto a) { return std::abs(a); });
  if (name == "ex2") return arithmetic<1>(decoding, form, [](auto a) { return std::exp2(a); });
  if (name == "copysign")
    return arithmetic<2>(decoding, form, [](auto a, auto b) { return std::copysign(b, a); });
  if (name == "max" && decoding.take("NaN")) {
    return arithmetic<2>(decoding, form, [](auto a, auto b) {
      return std::isunordered(a, b) ? a + b : Extreme<true>()(a, b);
    });
  }
  if (name == "max") return arithmetic<2>(decoding, form, Extreme<true>());
  if (name == "min") return arithmetic<2>(decoding, form, Extreme<false>());
  return special_function(decoding, form, approximate);
}

Action test_property(Decoding& decoding, Type type) {
  const Token property = decoding.take_any({"finite", "infinite", "number", "notanumber"});
  const bool finite = property == "finite" || property == "number", nan = property == "notanumber";
  const bool infinite = property == "infinite" || property == "number";
  return lane_by_lane(decoding, {type}, [=](const Values& v) {
    const double value = value_of(v[0], type);
    return (std::isnan(value) ? nan : (std::isinf(value) ? infinite : finite)) ? all_lanes : 0;
  });
}

}  // namespace

Action decode_floating(Decoding& decoding) {
  if (!decoding.last_type().value_or(b32).is_floating()) return {};
  const Form form{decoding.take_type(), decoding.take("ftz"), decoding.take("sat")};
  if (decoding.opcode() == "testp") return test_property(decoding, form.type);
  const Token rounding = form.type.width == 16
                             ? decoding.take_any({"rn", "approx"})
                             : decoding.take_any({"rn", "rz", "rm", "rp", "approx", "full"});
  return with_rounding(rounding, operation(decoding, form, rounding == "approx"));
}

}  // namespace sdpa::emulator
