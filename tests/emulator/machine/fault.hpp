#pragma once

#include <stdexcept>
#include <string>

namespace sdpa::emulator {

/// Something that a GPU would stop for, or get wrong silently. It ends the launch.
struct Fault : std::runtime_error {
  /// `check` leads the message: "out of bounds", "missing barrier" and so on.
  Fault(const std::string& check, const std::string& detail) : std::runtime_error(check + ": " + detail) {}
  Fault(const Fault& cause, const std::string& place) : std::runtime_error(cause.what() + (", " + place)) {}
};

}  // namespace sdpa::emulator
