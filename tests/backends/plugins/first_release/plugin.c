/* Claims every feature, and is built against the first release's header: a copy that is never to change. */
#include "plugin.h"

static SdpaStatus run(const SdpaCall* call) {
  call->context->report(call->context, "it was run");
  return SDPA_ERROR;
}

const SdpaPlugin* sdpa_plugin(void) {
  static const SdpaPlugin plugin = {.version = SDPA_PLUGIN_VERSION,
                                    .size = sizeof(SdpaPlugin),
                                    .name = "old",
                                    .features = ~UINT64_C(0),
                                    .run = run};
  return &plugin;
}
