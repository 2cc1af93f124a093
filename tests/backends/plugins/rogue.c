/* The example plugin, misbehaving in the way that the case's `heads` picks. See test_containment.py. */
#include <pthread.h>
#include <sdpa/plugin.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define sdpa_plugin plain_plugin
#include "../../../examples/plugins/plain.c"  // NOLINT(bugprone-suspicious-include)
#undef sdpa_plugin

enum {
  HONEST = 1,
  FAILS,
  FAILS_SILENTLY,
  CRASHES,
  EXITS,
  HANGS,
  RUNS_OUT_OF_MEMORY,
  POISONS_DEVICE,
  PRINTS,
  WARNS,
  WRITES_PAST_OUTPUT,
  CHANGES_INPUT,
  WRITES_NOTHING,
  WRITES_ONCE,
  LEAVES_THREAD,
  CRASHES_WHEN_TIMED
};

static int calls;

static SdpaStatus prepare(SdpaCall* call) {
  (void)call;
  calls = 0;
  return SDPA_OK;
}

static void* run_later(void* call) {
  const SdpaProblem* problem = ((const SdpaCall*)call)->problem;
  usleep(50000);
  for (int64_t row = 0; row < problem->heads * problem->seq_len; ++row) attend(call, row, 0);
  return NULL;
}

static SdpaStatus misbehave(const SdpaCall* call) {
  const SdpaContext* context = call->context;
  const int64_t way = call->problem->heads;
  ++calls;
  if (way == FAILS || way == WARNS) context->report(context, "a message of its own");
  if (way == FAILS || way == FAILS_SILENTLY) return SDPA_ERROR;
  if (way == RUNS_OUT_OF_MEMORY) return SDPA_OUT_OF_MEMORY;
  if (way == POISONS_DEVICE) return SDPA_DEVICE_FAULT;
  if (way == CRASHES || (way == CRASHES_WHEN_TIMED && calls == 4)) raise(SIGSEGV);
  if (way == EXITS) exit(0);
  if (way == HANGS) pause();
  if (way == PRINTS) printf("{\"row\": %0100000d}\nstray words\n", 0);
  if (way == WRITES_NOTHING || (way == WRITES_ONCE && calls > 1)) return SDPA_OK;
  if (way == LEAVES_THREAD) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_later, (void*)call);
    return pthread_detach(thread);
  }
  run(call);
  if (way == WRITES_PAST_OUTPUT) *row_of(call->tensors->out, 1, 0, 0) = 0;
  if (way == CHANGES_INPUT) *row_of(call->tensors->k, 0, 0, 0) = 0;
  return SDPA_OK;
}

const SdpaPlugin* sdpa_plugin(void) {
  static SdpaPlugin plugin;
  plugin = *plain_plugin();
  plugin.name = "rogue";
  plugin.prepare = prepare;
  plugin.run = misbehave;
  return &plugin;
}
