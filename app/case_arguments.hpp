// Where the cases come from: a sweep, a flag for each case field, or both.
#pragma once

#include <optional>

#include "app/command.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa::app {

constexpr std::string_view lists_take_commas =
    "A flag's values are joined by commas, as in --backends flash,math";

class CaseArguments {
 public:
  /// Call it after the command's other positional arguments.
  void add_to(Arguments& arguments, const std::string& help);

  bool are_given() const { return source_ || !fields_.fields.empty(); }
  Sweep read(const std::optional<std::string>& filter) const;

 private:
  void add_field(Arguments& arguments, const CaseField& field);

  std::optional<std::string> source_;
  CaseGrid fields_;
};

}  // namespace sdpa::app
