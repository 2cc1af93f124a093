/* Attention with an int8 cache, the structured masks and the LSE, written from the header alone. */
#include <math.h>
#include <sdpa/plugin.h>
#include <stddef.h>

static int64_t offset_of(const DLTensor* tensor, int64_t batch, int64_t head, int64_t row) {
  return batch * tensor->strides[0] + head * tensor->strides[1] + row * tensor->strides[2];
}

static double cached(const DLTensor* tensor, const DLTensor* scale, int64_t offset) {
  if (scale == NULL) return ((const float*)tensor->data)[offset];
  return ((const int8_t*)tensor->data)[offset] * (double)*(const float*)scale->data;
}

static int is_visible(const SdpaCall* call, int64_t head, int64_t query, int64_t key) {
  const SdpaProblem* problem = call->problem;
  const int64_t centre = query + problem->kv_len - problem->seq_len;
  const int64_t chunk = problem->chunk_size;
  if ((problem->features & SDPA_CAUSAL_BOTTOM_RIGHT) && key > centre && key >= problem->prefix_len) return 0;
  if (chunk != 0 && (centre < 0 || centre / chunk != key / chunk)) return 0;
  for (int64_t document = 0; document < problem->document_count; ++document) {
    const int64_t end = ((const int32_t*)call->tensors->document_offsets->data)[document + 1];
    if ((query < end) != (key < end)) return 0;
  }
  const DLTensor* blocks = call->tensors->block_mask;
  if (blocks == NULL) return 1;
  const int64_t row = offset_of(blocks, 0, head, query / problem->block_size);
  return ((const uint8_t*)blocks->data)[row + key / problem->block_size];
}

enum { most_columns = 512 };

static void attend(const SdpaCall* call, int64_t batch, int64_t head, int64_t query) {
  const SdpaProblem* problem = call->problem;
  const SdpaTensors* tensors = call->tensors;
  const int64_t kv_head = head / (problem->heads / problem->kv_heads);
  const float* q = (const float*)tensors->q->data + offset_of(tensors->q, batch, head, query);
  double total = 0;
  double sums[most_columns] = {0};
  for (int64_t key = 0; key < problem->kv_len; ++key) {
    if (!is_visible(call, head, query, key)) continue;
    double score = 0;
    for (int64_t i = 0; i < problem->head_dim; ++i)
      score += q[i] * cached(tensors->k, tensors->k_scale, offset_of(tensors->k, batch, kv_head, key) + i);
    const double weight = exp(score * problem->scale);
    total += weight;
    for (int64_t i = 0; i < problem->value_dim; ++i)
      sums[i] +=
          weight * cached(tensors->v, tensors->v_scale, offset_of(tensors->v, batch, kv_head, key) + i);
  }
  float* out = (float*)tensors->out->data + offset_of(tensors->out, batch, head, query);
  for (int64_t i = 0; i < problem->value_dim; ++i) out[i] = total > 0 ? (float)(sums[i] / total) : 0;
  if (tensors->lse != NULL)
    ((float*)tensors->lse->data)[offset_of(tensors->lse, batch, head, query)] = (float)log(total);
}

static SdpaStatus run(const SdpaCall* call) {
  if (call->problem->value_dim > most_columns) return SDPA_UNSUPPORTED;
  for (int64_t batch = 0; batch < call->problem->batch; ++batch)
    for (int64_t head = 0; head < call->problem->heads; ++head)
      for (int64_t query = 0; query < call->problem->seq_len; ++query) attend(call, batch, head, query);
  return SDPA_OK;
}

const SdpaPlugin* sdpa_plugin(void) {
  static const SdpaPlugin plugin = {
      .version = SDPA_PLUGIN_VERSION,
      .size = sizeof(SdpaPlugin),
      .name = "serving",
      .features = SDPA_CPU | SDPA_FLOAT32 | SDPA_LAYOUT_BHSD | SDPA_LAYOUT_BSHD | SDPA_GROUPED_HEADS |
                  SDPA_CAUSAL_BOTTOM_RIGHT | SDPA_KV_INT8 | SDPA_SHARED_KV | SDPA_DOCUMENTS |
                  SDPA_PREFIX_LEN | SDPA_CHUNK_SIZE | SDPA_BLOCK_SPARSITY | SDPA_RETURN_LSE,
      .run = run};
  return &plugin;
}
