#include "emulator/ptx/symbols.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "emulator/machine/fault.hpp"
#include "emulator/machine/grid.hpp"

namespace sdpa::emulator {
namespace {

/// Returns the offset of a variable put at the end of a space of `size` bytes, which grows.
std::uint64_t append(std::uint64_t& size, const Declaration& variable) {
  const std::uint64_t offset = (size + variable.alignment - 1) / variable.alignment * variable.alignment;
  size = offset + variable.bytes;
  return offset;
}

std::uint64_t create_global(const Declaration& variable, GlobalMemory& memory) {
  const std::uint64_t address = memory.allocate(variable.bytes);
  std::byte* data = memory.write(address, variable.bytes);
  for (const std::uint64_t& value : variable.initial_values) {
    std::memcpy(data, &value, variable.type.bytes());
    data += variable.type.bytes();
  }
  return address;
}

}  // namespace

Register Symbols::new_register(bool wide) {
  const Register fresh{program_.rows, wide};
  program_.rows += wide ? 2 : 1;
  return fresh;
}

Register Symbols::declared_register(Type type) {
  Register fresh = new_register(type.width == 64);
  fresh.is_predicate = type == pred;
  return fresh;
}

Register Symbols::constant(std::uint64_t value, bool wide) {
  const auto [entry, added] = constants_.try_emplace({value, wide});
  if (added) program_.constants.emplace_back(entry->second = new_register(wide), value);
  return entry->second;
}

Register Symbols::address_of(Variable variable, std::int64_t offset, bool wide) {
  if (!variable.dynamic) return constant(variable.address + offset, wide);
  dynamic_addresses_.push_back(program_.constants.size());
  return program_.constants.emplace_back(new_register(wide), offset).first;
}

void Symbols::place_dynamic_shared_memory() {
  // No better aligned than on a GPU, where it follows the static memory, since a swizzle depends on that.
  std::uint64_t size = program_.static_shared_bytes;
  program_.dynamic_shared_start =
      SharedMemory::static_start + SharedMemory::gap + append(size, {.alignment = dynamic_alignment_});
  for (const std::size_t index : dynamic_addresses_)
    program_.constants[index].second += program_.dynamic_shared_start;
}

Variable Symbols::place(const Declaration& declaration) {
  if (declaration.space == ".shared") {
    if (declaration.external) {
      dynamic_alignment_ = std::max(dynamic_alignment_, declaration.alignment);
      return {Space::shared, 0, true};
    }
    return {Space::shared, SharedMemory::static_start + append(program_.static_shared_bytes, declaration)};
  }
  if (declaration.space == ".local" || declaration.space == ".param") {
    return {Space::local, append(program_.local_bytes, declaration)};
  }
  if (declaration.space != ".global" && declaration.space != ".const") {
    throw Fault("unknown instruction", "the declaration of " + std::string(declaration.names[0]));
  }
  std::uint64_t& address = module_.addresses[declaration.names[0]];
  if (address == 0) address = create_global(declaration, memory_);
  return {Space::global, address};
}

void Symbols::declare(const Declaration& declaration) {
  if (declaration.space != ".reg") return alias(declaration.names[0], place(declaration));
  for (const Token name : declaration.names) {
    if (declaration.numbered) {
      scopes_.back().families[name] = declaration.type;
    } else {
      scopes_.back().registers[name] = declared_register(declaration.type);
    }
  }
}

void Symbols::declare_kernel_parameter(const Declaration& declaration) {
  const std::uint64_t offset = append(program_.parameter_bytes, declaration);
  program_.parameters.push_back({offset, declaration.bytes});
  alias(declaration.names[0], {Space::parameter, offset});
}

std::optional<Register> Symbols::find_register(Token name) {
  const Token family = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (Scope& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.registers.find(name); found != scope.registers.end()) return found->second;
    // Rows are given out on first use, which keeps those that are used together close in memory.
    if (const auto found = scope.families.find(family); found != scope.families.end()) {
      return scope.registers[name] = declared_register(found->second);
    }
  }
  if (!is_special_register(name)) return std::nullopt;
  const auto [entry, added] = program_.special_registers.try_emplace(name);
  if (added) entry->second = new_register(false);
  return entry->second;
}

Variable Symbols::variable(Token name) {
  for (const Scope& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.variables.find(name); found != scope.variables.end()) return found->second;
  }
  const auto found = module_.variables.find(name);
  if (found == module_.variables.end()) throw Fault("unknown instruction", "the name " + std::string(name));
  return scopes_.front().variables[name] = place(found->second);
}

}  // namespace sdpa::emulator
