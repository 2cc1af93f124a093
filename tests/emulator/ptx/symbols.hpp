#pragma once

#include <unordered_map>

#include "emulator/machine/global_memory.hpp"
#include "emulator/machine/program.hpp"
#include "emulator/ptx/module.hpp"

namespace sdpa::emulator {

struct Variable {
  Space space = Space::global;
  std::uint64_t address = 0;  ///< Within its space.
  bool dynamic = false;       ///< In dynamic shared memory, whose start is known last.
};

/// Gives a program's names their registers and addresses, scope by scope.
class Symbols {
 public:
  Symbols(Module& module, Program& program, GlobalMemory& memory)
      : module_(module), program_(program), memory_(memory) {}

  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }

  void declare(const Declaration& declaration);
  void declare_kernel_parameter(const Declaration& declaration);
  void alias(Token name, Variable variable) { scopes_.back().variables[name] = variable; }

  std::optional<Register> find_register(Token name);
  /// Throws a Fault if there is none.
  Variable variable(Token name);
  Register constant(std::uint64_t value, bool wide);
  Register address_of(Variable variable, std::int64_t offset, bool wide);
  Register new_register(bool wide);
  /// After the last instruction, when the size of static shared memory is known.
  void place_dynamic_shared_memory();

 private:
  struct Scope {
    std::unordered_map<Token, Register> registers;
    std::map<Token, Type> families;  ///< "%r" of "%r<8>".
    std::map<Token, Variable> variables;
  };

  Register declared_register(Type type);
  Variable place(const Declaration& declaration);

  Module& module_;
  Program& program_;
  GlobalMemory& memory_;
  std::vector<Scope> scopes_{1};
  std::map<std::pair<std::uint64_t, bool>, Register> constants_;
  std::vector<std::size_t> dynamic_addresses_;  ///< Among the program's constants.
  std::uint64_t dynamic_alignment_ = 16;
};

}  // namespace sdpa::emulator
