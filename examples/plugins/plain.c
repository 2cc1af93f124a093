/* A plugin to copy: plain attention in float32 on the CPU, one query row at a time.
 *
 *   cc -O2 -shared -fPIC -I PREFIX/include plain.c -o plain.so -lm
 *   sdpa-bench run --plugin ./plain.so
 */
#include <math.h>
#include <sdpa/plugin.h>
#include <stdio.h>

enum { LONGEST = 16384 };

static float* row_of(const DLTensor* tensor, int64_t entry, int64_t head, int64_t row) {
  const int64_t* strides = tensor->strides;
  return (float*)tensor->data + entry * strides[0] + head * strides[1] + row * strides[2];
}

static int64_t visible_keys(const SdpaProblem* problem, int64_t query) {
  int64_t keys = problem->kv_len;
  if (problem->features & SDPA_CAUSAL_TOP_LEFT) keys = query + 1;
  if (problem->features & SDPA_CAUSAL_BOTTOM_RIGHT) keys = query + 1 + problem->kv_len - problem->seq_len;
  return keys < problem->kv_len ? keys : problem->kv_len;
}

static void attend(void* data, int64_t index, int32_t thread) {
  const SdpaCall* call = data;
  const SdpaProblem* problem = call->problem;
  const SdpaTensors* tensors = call->tensors;
  const int64_t query = index % problem->seq_len;
  const int64_t head = index / problem->seq_len % problem->heads;
  const int64_t entry = index / problem->seq_len / problem->heads;
  const int64_t kv_head = head / (problem->heads / problem->kv_heads);
  const int64_t keys = visible_keys(problem, query);
  const float* q = row_of(tensors->q, entry, head, query);
  float* out = row_of(tensors->out, entry, head, query);
  float* scores = (float*)tensors->workspace + thread * problem->kv_len;

  float highest = -INFINITY;
  for (int64_t key = 0; key < keys; ++key) {
    const float* k = row_of(tensors->k, entry, kv_head, key);
    float dot = 0;
    for (int64_t i = 0; i < problem->head_dim; ++i) dot += q[i] * k[i];
    scores[key] = dot * (float)problem->scale;
    highest = fmaxf(highest, scores[key]);
  }
  float sum = 0;
  for (int64_t key = 0; key < keys; ++key) {
    scores[key] = expf(scores[key] - highest);
    sum += scores[key];
  }
  for (int64_t i = 0; i < problem->value_dim; ++i) out[i] = 0;
  for (int64_t key = 0; key < keys; ++key) {
    const float* v = row_of(tensors->v, entry, kv_head, key);
    const float weight = scores[key] / sum;
    for (int64_t i = 0; i < problem->value_dim; ++i) out[i] += weight * v[i];
  }
}

static SdpaStatus run(const SdpaCall* call) {
  const SdpaProblem* problem = call->problem;
  const int64_t rows = problem->batch * problem->heads * problem->seq_len;
  call->context->parallel_for(call->context, rows, attend, (void*)call);
  return SDPA_OK;
}

static SdpaStatus supports(const SdpaCall* call) {
  if (call->problem->kv_len <= LONGEST) return SDPA_OK;
  char reason[80];
  snprintf(reason, sizeof reason, "kv_len is %lld; accepted: up to %d", (long long)call->problem->kv_len,
           LONGEST);
  call->context->report(call->context, reason);
  return SDPA_UNSUPPORTED;
}

/* A row of scores for each thread. */
static int64_t workspace_bytes(const SdpaCall* call) {
  return call->context->threads * call->problem->kv_len * (int64_t)sizeof(float);
}

const SdpaPlugin* sdpa_plugin(void) {
  static const SdpaPlugin plugin = {
      .version = SDPA_PLUGIN_VERSION,
      .size = sizeof(SdpaPlugin),
      .name = "plain",
      .description = "the example plugin: three loops in C",
      .features = SDPA_CPU | SDPA_FLOAT32 | SDPA_LAYOUT_BHSD | SDPA_LAYOUT_BSHD | SDPA_GROUPED_HEADS |
                  SDPA_CAUSAL_TOP_LEFT | SDPA_CAUSAL_BOTTOM_RIGHT,
      .run = run,
      .supports = supports,
      .workspace_bytes = workspace_bytes,
  };
  return &plugin;
}
