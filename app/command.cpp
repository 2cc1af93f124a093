#include "app/command.hpp"

#include <algorithm>

namespace sdpa::app {

std::vector<Command>& commands() {
  static std::vector<Command> all;
  return all;
}

bool add_command(const Command& command) {
  commands().insert(std::ranges::upper_bound(commands(), command.position, {}, &Command::position), command);
  return true;
}

}  // namespace sdpa::app
