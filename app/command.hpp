// A subcommand lives in one file of commands/, which adds it to the program with one static Command.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sdpa::app {

enum class Exit : std::uint8_t {
  success = 0,
  check_failed = 1,
  bad_input = 2,
  undecided = 3,
  interrupted = 130
};

/// A command's arguments. Values arrive as text, to be read like a sweep file's (core/field_value.hpp), so
/// that both accept the same spellings and give the same messages. Only arguments.cpp compiles CLI11.
class Arguments {
 public:
  using Reader = std::function<void(const std::string& value)>;

  virtual ~Arguments() = default;
  /// `name` is "--flag", a bare word for a required positional, or "[word]" for an optional one. An
  /// InputError from `read` gets the name added. A flag without `help` is hidden.
  virtual void value(const std::string& name, const std::string& placeholder, const std::string& help,
                     Reader read) = 0;
  /// As `value`, but it may be given several times.
  virtual void values(const std::string& name, const std::string& placeholder, const std::string& help,
                      Reader read) = 0;
  /// `read` is called only if the flag is given, and with false for `--flag=false`.
  virtual void on_flag(const std::string& name, const std::string& help, std::function<void(bool)> read) = 0;

  /// A flag that reads as "true" alone, and takes the next word for its value only if `is_value` says so.
  virtual void switch_with_value(const std::string& name, const std::string& help, Reader read,
                                 std::function<bool(const std::string&)> is_value) = 0;
  /// The flags between these two get a heading of their own in the help.
  virtual void begin_group(const std::string& /*heading*/) {}
  virtual void end_group() {}

  void flag(const std::string& name, const std::string& help, bool& target) {
    on_flag(name, help, [&target](bool on) { target = on; });
  }
};

/// An InputError that leaves the action is printed once, by main, with exit code 2.
using Action = std::function<Exit()>;

struct Command {
  int position;  ///< In the help; negative hides it.
  const char* name;
  const char* summary;
  const char* examples;
  Action (*define)(Arguments& arguments);
};

/// Returns true, so that it can initialise a static.
bool add_command(const Command& command);
std::vector<Command>& commands();

}  // namespace sdpa::app
