/* The example plugin, with the fault that the variable FAULT names. */
#include <sdpa/plugin.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define sdpa_plugin plain_plugin
#include "../../../examples/plugins/plain.c"  // NOLINT(bugprone-suspicious-include)
#undef sdpa_plugin

static int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static SdpaStatus run_with_fault(const SdpaCall* call) {
  SdpaProblem problem = *call->problem;
  SdpaCall changed = *call;
  changed.problem = &problem;
  /* As a loop over whole tiles and then pairs of keys would. */
  if (has_fault("lone key") && problem.kv_len > 64 && problem.kv_len % 64 == 1) --problem.kv_len;
  if (has_fault("crash") && problem.heads > problem.kv_heads && problem.seq_len >= 3) raise(SIGSEGV);
  if (has_fault("NaN swallowed")) {
    run(call);
    float* out = call->tensors->out->data;
    for (int64_t i = 0; i < problem.batch * call->tensors->out->strides[0]; ++i)
      out[i] = isnan(out[i]) ? 0 : out[i];
    return SDPA_OK;
  }
  return run(&changed);
}

static SdpaStatus only_head_size_64(const SdpaCall* call) {
  return call->problem->head_dim == 64 && call->problem->value_dim == 64 ? SDPA_OK : SDPA_UNSUPPORTED;
}

static SdpaStatus open_with_fault(const SdpaContext* context) {
  context->report(context, "install a better machine");
  return has_fault("unavailable") ? SDPA_UNSUPPORTED : SDPA_ERROR;
}

#ifndef NO_ENTRY
const SdpaPlugin* sdpa_plugin(void) {
#else
const SdpaPlugin* misspelt_plugin(void) {
#endif
  static struct {
    SdpaPlugin known;
    char from_the_future[64];
  } table;
  SdpaPlugin* plugin = &table.known;
  *plugin = *plain_plugin();
  plugin->name = has_fault("no name") ? NULL : "faulty";
  plugin->run = has_fault("no run") ? NULL : run_with_fault;
  if (has_fault("version")) plugin->version = 99;
  if (has_fault("no size")) plugin->size = 0;
  if (has_fault("newer")) plugin->size = sizeof table;
  if (has_fault("older")) {
    plugin->size = offsetof(SdpaPlugin, expected_bytes);
    plugin->collect = only_head_size_64; /* Past its size, so never to be called. */
  }
  if (has_fault("one corner")) plugin->features &= ~(uint64_t)SDPA_CAUSAL_TOP_LEFT;
  if (getenv("NARROW") != NULL) plugin->supports = only_head_size_64;
  if (has_fault("unavailable") || has_fault("open fails")) plugin->open = open_with_fault;
  if (has_fault("crash on load")) raise(SIGSEGV);
  return has_fault("null") ? NULL : plugin;
}
