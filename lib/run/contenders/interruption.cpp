#include "run/contenders/interruption.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace sdpa {
namespace {

std::atomic<bool> interrupted{false};
std::atomic<int> wake_descriptor{-1};

void on_signal(int /*signal*/) {
  interrupted = true;
  eventfd_write(wake_descriptor, 1);
}

}  // namespace

void catch_interruptions() {
  if (wake_descriptor >= 0) return;
  wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void throw_if_interrupted() {
  if (interrupted) throw Interrupted();
}

void await_interruption(int milliseconds) {
  pollfd source{wake_descriptor, POLLIN, 0};
  poll(&source, 1, milliseconds);
  throw_if_interrupted();
}

int interruption_descriptor() { return wake_descriptor; }

}  // namespace sdpa
