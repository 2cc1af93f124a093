#pragma once

#include <initializer_list>

#include "emulator/ptx/symbols.hpp"

namespace sdpa::emulator {

struct Address {
  Space space = Space::generic;
  Register base;
  std::int64_t offset = 0;
};

/// One statement on its way to being an Instruction. Whoever decodes it takes the modifiers that they
/// understand; any that is left makes the instruction unknown, so that none is ignored by accident.
class Decoding {
 public:
  Decoding(Statement statement, Symbols& symbols) : statement_(std::move(statement)), symbols_(symbols) {}

  Token opcode() const { return statement_.opcode; }
  bool take(Token modifier);
  /// The first modifier that is among these, or an empty token.
  Token take_any(std::initializer_list<Token> modifiers);
  Type take_type();
  Space take_space();
  /// The last type named, which is left in place.
  std::optional<Type> last_type() const;
  bool all_taken() const { return statement_.modifiers.empty(); }

  std::size_t count() const { return statement_.arguments.size(); }
  const Argument& operator[](std::size_t index) const;
  /// The register that holds an argument, which may also be a number or a variable's address.
  Register source(const Argument& argument, Type type);
  Register source(std::size_t index, Type type) { return source((*this)[index], type); }
  Register target(const Argument& argument);
  Register target(std::size_t index) { return target((*this)[index]); }
  std::vector<Register> sources(std::size_t index, Type type);
  std::vector<Register> targets(std::size_t index);
  Address address(std::size_t index, Space space);

  [[noreturn]] static void refuse();

  Instruction instruction;

 private:
  Statement statement_;
  Symbols& symbols_;
};

}  // namespace sdpa::emulator
