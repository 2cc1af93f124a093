// The measuring side: one backend on one device, answering a supervisor's requests.
#pragma once

#include "core/call_watch.hpp"
#include "core/implementation.hpp"
#include "worker/protocol.hpp"

namespace sdpa {

class SeveralForms;
class Trial;

/// Called once the device is open. Throws Unsupported for a backend that is not available here, saying what
/// to install, and InputError for the user's mistake, such as a file that is no plugin.
using BackendFactory = std::function<std::shared_ptr<const Implementation>(Device& device)>;

class Worker {
 public:
  Worker(BackendFactory factory, CallWatch& watch);
  ~Worker();

  /// Whatever goes wrong is in the reply.
  Reply handle(const Request& request);

 private:
  void open(const Request& request, Reply& reply);
  void assess(const Problem& problem, Reply& reply);
  void load(const Request& request, Reply& reply);
  void dispatch(const Request& request, Reply& reply);

  BackendFactory factory_;
  CallWatch& watch_;
  std::unique_ptr<ThreadPool> threads_;
  std::unique_ptr<Device> device_;
  std::shared_ptr<const Implementation> backend_;
  const SeveralForms* forms_ = nullptr;  ///< Part of the backend, if it has any.
  std::string name_;
  std::string case_id_;
  std::unique_ptr<Trial> trial_;
  std::vector<std::string> wrong_forms_;  ///< A warning for each that the current case has passed over.
};

/// A worker process's main loop, on the descriptors of protocol.hpp. Returns when the supervisor has gone.
void serve(BackendFactory factory);

}  // namespace sdpa
