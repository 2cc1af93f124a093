#include <cstdio>
#include <exception>

#include <csignal>
#include "app/arguments.hpp"
#include "run/contenders/interruption.hpp"

int main(int count, char** words) {
  using sdpa::app::Exit;
  // A limit on a file's size then fails the write, with a message. A handler is not passed on to a child.
  std::signal(SIGXFSZ, [](int /*signal*/) {});
  try {
    const Exit code = sdpa::app::parse_arguments(count, words)();
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return static_cast<int>(code);
    std::perror("error: cannot write to standard output");
  } catch (const sdpa::Interrupted&) {
    return static_cast<int>(Exit::interrupted);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return static_cast<int>(Exit::bad_input);
}
