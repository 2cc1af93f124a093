// Ctrl-C and SIGTERM as an exception, so that the finished rows are saved on the way out.
#pragma once

#include <stdexcept>

namespace sdpa {

struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

/// A second signal of the same kind then ends the process at once.
void catch_interruptions();
void throw_if_interrupted();
/// The same, after waiting at most this long for a signal that may be on its way.
void await_interruption(int milliseconds);
/// Becomes readable on an interruption, for `poll`. Negative before catch_interruptions.
int interruption_descriptor();

}  // namespace sdpa
