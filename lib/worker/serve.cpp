#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "worker/idle_threads.hpp"
#include "worker/worker.hpp"

namespace sdpa {
namespace {

/// Empty once the supervisor has gone. Nothing follows a request until it is answered.
std::string read_request() {
  std::string line;
  std::array<char, 65536> block;
  while (!line.ends_with('\n')) {
    const ssize_t count = read(worker_channel, block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return "";
    line.append(block.data(), static_cast<std::size_t>(count));
  }
  return line;
}

/// A request from a later release may be more than this one can read.
Reply answer(Worker& worker, std::string_view line) {
  try {
    return worker.handle(decode_request(line));
  } catch (const Unsupported& refusal) {
    return {.row = {.status = Status::unsupported, .reasons = refusal.reasons}};
  } catch (const InputError& error) {
    return {.input_error = error.what()};
  }
}

}  // namespace

void serve(BackendFactory factory) {
  void* const page = mmap(nullptr, sizeof(CallWatch), PROT_READ | PROT_WRITE, MAP_SHARED, worker_watch, 0);
  if (page == MAP_FAILED) throw InputError("a worker can be started only by sdpa-bench itself");
  close(worker_watch);
  // A program that the backend starts must not keep the channel open after a crash.
  fcntl(worker_channel, F_SETFD, FD_CLOEXEC);

  Worker worker(std::move(factory), *static_cast<CallWatch*>(page));
  for (std::string line = read_request(); !line.empty(); line = read_request()) {
    Reply reply = answer(worker, line);
    std::fflush(nullptr);
    if (!reply.tainted && !await_idle_threads()) {
      reply.row.warnings.emplace_back(
          "its threads stay busy between calls, which may slow the other backends");
    }
    if (!write_all(worker_channel, encode(reply))) return;
  }
}

}  // namespace sdpa
