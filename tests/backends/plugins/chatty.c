/* The example plugin, reporting from all of its threads at once. */
#include <sdpa/plugin.h>

#define sdpa_plugin plain_plugin
#include "../../../examples/plugins/plain.c"  // NOLINT(bugprone-suspicious-include)
#undef sdpa_plugin

static void chat(void* data, int64_t index, int32_t thread) {
  (void)thread;
  const SdpaContext* context = ((const SdpaCall*)data)->context;
  char message[80];
  snprintf(message, sizeof message, "a message too long to be stored in place: %d", (int)(index % 32));
  context->report(context, message);
}

static SdpaStatus run_and_chat(const SdpaCall* call) {
  call->context->parallel_for(call->context, 512, chat, (void*)call);
  return run(call);
}

const SdpaPlugin* sdpa_plugin(void) {
  static SdpaPlugin plugin;
  plugin = *plain_plugin();
  plugin.name = "chatty";
  plugin.run = run_and_chat;
  return &plugin;
}
