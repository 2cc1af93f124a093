// The entry point through which a Python process becomes a worker. Its backend is a table of plugin.h whose
// functions are ctypes callbacks, so the timing loop is the same C++ as for every other backend.
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

#include "backends/plugins/plugin_backend.hpp"
#include "worker/worker.hpp"

/// Returns the process's exit code, once the supervisor has gone.
extern "C" __attribute__((visibility("default"))) int sdpa_serve(const SdpaPlugin* table,
                                                                 const sdpa::WorkerHooks* hooks,
                                                                 const char* origin) {
  // The supervisor asked this for its own child, which may have been a script that starts the interpreter.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    sdpa::serve([=](sdpa::Device& device) {
      sdpa::set_thread_environment(device.host_threads().size());
      return sdpa::open_plugin(table, *hooks, origin, device);
    });
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
