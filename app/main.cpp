#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>

#include <csignal>
#include "app/arguments.hpp"
#include "report/messages.hpp"
#include "run/contenders/interruption.hpp"

int main(int count, char** words) {
  using sdpa::app::Exit;
  // A limit on a file's size then fails the write, with a message. A handler is not passed on to a child.
  std::signal(SIGXFSZ, [](int /*signal*/) {});
  sdpa::open_message_channel();
  try {
    const Exit code = sdpa::app::parse_arguments(count, words)();
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return static_cast<int>(code);
    sdpa::report_error(std::string("cannot write to standard output: ") + std::strerror(errno));
  } catch (const sdpa::Interrupted&) {
    return static_cast<int>(Exit::interrupted);
  } catch (const std::exception& error) {
    sdpa::report_error(error.what());
  }
  return static_cast<int>(Exit::bad_input);
}
