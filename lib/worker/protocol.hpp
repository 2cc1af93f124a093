// What a supervisor and a worker say to each other: one request, then one reply.
// `ab` may pair two releases, so keys can be added but never changed, and a reader ignores those it does not
// know. What must not be ignored is in the case's id, or else raises the version in protocol.cpp.
#pragma once

#include "core/row.hpp"
#include "worker/settings.hpp"

namespace sdpa {

/// The descriptors that a worker starts with: a socket, and a shared page that holds its CallWatch.
constexpr int worker_channel = 3;
constexpr int worker_watch = 4;

enum class Step : std::uint8_t { open, assess, load, warm_up, sample, finish };

struct Request {
  Step step = Step::open;
  DeviceId device;                      ///< open
  int threads = 1;                      ///< open
  Case item;                            ///< assess, load
  TrialSettings settings;               ///< load
  std::int64_t iterations = 0;          ///< sample
  TimerKind timer = TimerKind::events;  ///< open
  std::string name;                     ///< open: what the rows call the backend, if not its own name.
};

struct Reply {
  /// Not `ok`, with reasons, if the step failed or the backend refused. After load and finish, the verdict so
  /// far.
  Row row;
  std::optional<std::string> input_error;  ///< The user's mistake, which ends the run.
  bool running = false;                    ///< A case is loaded, and `finish` is due.
  bool timed = false;                      ///< And it can be sampled.
  bool tainted = false;                    ///< The worker must be replaced.
  DeviceInfo device;                       ///< open
  std::int64_t bytes = 0;                  ///< assess, load: the memory that the case takes.
  std::int64_t free_bytes = 0;             ///< assess: on the device.
  std::vector<double> times_ms;            ///< warm_up: the cost of a sample. sample: the samples.
  TimerKind timer = TimerKind::events;     ///< open: as asked, unless the worker's release has no other.
};

/// Each is one line of JSON, with its newline. decode_request may throw Unsupported or an InputError.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

}  // namespace sdpa
