// Integer arithmetic and logic, predicates included.
#include <algorithm>

#include "emulator/instructions/lanewise.hpp"

namespace sdpa::emulator {
namespace {

__extension__ using Huge = __int128;

Huge widen(u64 extended, Type type) {
  return type.is_signed() ? Huge{static_cast<s64>(extended)} : Huge{extended};
}

u64 product(u64 a, u64 b, Type type, bool high) {
  Huge whole = 0;
  __builtin_mul_overflow(widen(a, type), widen(b, type), &whole);
  return static_cast<u64>(high ? whole >> type.width : whole);
}

/// Those whose low bits depend neither on the sign nor on the bits above.
template <class T>
Action wrapping(Decoding& decoding) {
  const Token name = decoding.opcode();
  if (name == "add") return vectorised<T, T>(decoding, std::plus<T>());
  if (name == "sub") return vectorised<T, T>(decoding, std::minus<T>());
  if (name == "neg") return vectorised<T>(decoding, std::negate<T>());
  if (name == "and") return vectorised<T, T>(decoding, std::bit_and<T>());
  if (name == "or") return vectorised<T, T>(decoding, std::bit_or<T>());
  if (name == "xor") return vectorised<T, T>(decoding, std::bit_xor<T>());
  if (name == "not") return vectorised<T>(decoding, std::bit_not<T>());
  if (name == "shl")
    return vectorised<T, u32>(decoding, [](T a, u32 by) { return by < 8 * sizeof a ? a << by : 0; });
  if (name == "mul" && decoding.take("lo")) return vectorised<T, T>(decoding, std::multiplies<T>());
  if (name == "mad" && decoding.take("lo")) {
    return vectorised<T, T, T>(decoding, [](T a, T b, T c) { return a * b + c; });
  }
  return {};
}

template <class T>
Action by_sign(Decoding& decoding) {
  const Token name = decoding.opcode();
  if (name == "min" || name == "max") {
    return vectorised<T, T>(
        decoding, [least = name == "min"](T a, T b) -> Word<T> { return (a < b) == least ? a : b; });
  }
  if (name == "shr") {
    return vectorised<T, u32>(decoding, [](T a, u32 by) -> Word<T> {
      constexpr u32 last = 8 * sizeof(T) - 1;
      return by > last ? a >> last >> 1 : a >> by;
    });
  }
  if constexpr (sizeof(T) < 8) {
    using Wide = std::conditional_t<sizeof(T) == 4, u64, u32>;
    if (name == "mul" && decoding.take("wide")) {
      return vectorised<T, T>(decoding, [](T a, T b) { return static_cast<Wide>(a) * static_cast<Wide>(b); });
    }
    if (name == "mad" && decoding.take("wide")) {
      return vectorised<T, T, Wide>(
          decoding, [](T a, T b, Wide c) { return static_cast<Wide>(a) * static_cast<Wide>(b) + c; });
    }
  }
  return {};
}

/// add.cc, addc, sub.cc, subc, mad.cc and madc, from which wider integers are built.
Action with_carry(Decoding& decoding, Type type, bool carry_out) {
  const Token name = decoding.opcode();
  const bool carry_in = name.ends_with('c'), subtract = name.starts_with("sub"),
             multiply = name.starts_with("mad");
  const bool high = decoding.take_any({"hi", "lo"}) == "hi";
  const Register target = decoding.target(0), a = decoding.source(1, type), b = decoding.source(2, type);
  const Register last = decoding.source(decoding.count() - 1, type);
  return [=](Warp& warp, Mask lanes) {
    warp.for_each(lanes, [&](int lane) {
      const Type plain{Type::bits, type.width};
      u64 first = extend(warp.get(a, lane), type);
      if (multiply) first = product(first, extend(warp.get(b, lane), type), type, high);
      const Huge second = Huge{extend(warp.get(last, lane), plain)} + (carry_in && warp.carry[lane] ? 1 : 0);
      const Huge sum = Huge{extend(first, plain)} + (subtract ? -second : second);
      if (carry_out) warp.carry[lane] = sum >> type.width != 0;
      warp.set(target, lane, static_cast<u64>(sum));
    });
  };
}

u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

u64 extract_field(u64 value, u64 start, u64 length, Type type) {
  if (length == 0) return 0;
  const u64 last = type.width - 1;
  const u64 kept = start > last ? 0 : std::min(length, last + 1 - start);
  const bool negative = type.is_signed() && (value >> std::min(start + length - 1, last) & 1) != 0;
  return (value >> std::min(start, last) & low_bits(kept)) | (negative ? ~low_bits(kept) : 0);
}

u64 permute_bytes(const Values& v) {
  u64 result = 0;
  for (int i = 0; i < 4; ++i) {
    const u64 selector = v[2] >> 4 * i;
    u64 byte = (v[1] << 32 | v[0]) >> 8 * (selector & 7) & 0xff;
    if ((selector & 8) != 0) byte = byte >= 0x80 ? 0xff : 0;
    result |= byte << 8 * i;
  }
  return result;
}

u64 look_up_logic(const Values& v) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row) {
    const auto term = [&](int input) { return (row & 4 >> input) != 0 ? v[input] : ~v[input]; };
    if ((v[3] >> row & 1) != 0) result |= term(0) & term(1) & term(2);
  }
  return result;
}

Action bit_manipulation(Decoding& decoding, Type type) {
  const Token name = decoding.opcode();
  if (name == "prmt") return lane_by_lane(decoding, {b32, b32, b32}, permute_bytes);
  if (name == "lop3") return lane_by_lane(decoding, {b32, b32, b32, b32}, look_up_logic);
  if (name == "popc")
    return lane_by_lane(decoding, {type}, [](const Values& v) { return std::popcount(v[0]); });
  if (name == "clz") {
    return lane_by_lane(decoding, {type}, [=](const Values& v) { return type.width - std::bit_width(v[0]); });
  }
  if (name == "bfind" && !type.is_signed()) {
    return lane_by_lane(decoding, {type}, [=, as_shift = decoding.take("shiftamt")](const Values& v) {
      const int length = static_cast<int>(std::bit_width(v[0]));
      return as_shift && length > 0 ? type.width - length : length - 1;
    });
  }
  if (name == "brev") {
    return lane_by_lane(decoding, {type}, [=](const Values& v) {
      u64 reversed = 0;
      for (int i = 0; i < type.width; ++i) reversed = reversed << 1 | (v[0] >> i & 1);
      return reversed;
    });
  }
  if (name == "bfe") {
    return lane_by_lane(decoding, {type, b32, b32},
                        [=](const Values& v) { return extract_field(v[0], v[1] & 0xff, v[2] & 0xff, type); });
  }
  if (name == "bfi") {
    return lane_by_lane(decoding, {type, type, b32, b32}, [](const Values& v) {
      const u64 start = v[2] & 0xff;
      if (start >= 64) return v[1];
      const u64 field = low_bits(v[3] & 0xff) << start;
      return (v[1] & ~field) | (v[0] << start & field);
    });
  }
  if (name == "shf") {
    const bool left = decoding.take_any({"l", "r"}) == "l",
               clamp = decoding.take_any({"clamp", "wrap"}) == "clamp";
    return lane_by_lane(decoding, {b32, b32, b32}, [=](const Values& v) {
      const u64 by = clamp ? std::min<u64>(v[2], 32) : v[2] % 32, both = v[1] << 32 | v[0];
      return left ? both << by >> 32 : both >> by;
    });
  }
  return {};
}

Action slow_arithmetic(Decoding& decoding, Type type) {
  const Token name = decoding.opcode();
  if (name == "abs") {
    return lane_by_lane(decoding, {type},
                        [](const Values& v) { return static_cast<s64>(v[0]) < 0 ? -v[0] : v[0]; });
  }
  if ((name == "mul" || name == "mad") && decoding.take("hi")) {
    return lane_by_lane(decoding, std::vector(name == "mul" ? 2 : 3, type),
                        [=](const Values& v) { return product(v[0], v[1], type, true) + v[2]; });
  }
  if (name != "div" && name != "rem") return {};
  return lane_by_lane(decoding, {type, type}, [=, remainder = name == "rem"](const Values& v) {
    if (v[1] == 0) return ~u64{0};  // Unspecified, and no fault.
    const Huge a = widen(v[0], type), b = widen(v[1], type);
    return static_cast<u64>(remainder ? a % b : a / b);
  });
}

}  // namespace

Action decode_integer(Decoding& decoding) {
  const Token name = decoding.opcode();
  const Type type = decoding.take_type();
  const bool carry_out = decoding.take("cc");
  if (carry_out || name == "addc" || name == "subc" || name == "madc")
    return with_carry(decoding, type, carry_out);
  Action action = type.width == 64 ? wrapping<u64>(decoding) : wrapping<u32>(decoding);
  if (!action) action = for_integer(type, [&]<class T>(T) { return by_sign<T>(decoding); });
  if (!action) action = slow_arithmetic(decoding, type);
  return action ? action : bit_manipulation(decoding, type);
}

}  // namespace sdpa::emulator
