/* Attention on any view, written from the header alone. Each macro plants one bug. */
#include <math.h>
#include <sdpa/plugin.h>

static float* element(const DLTensor* tensor, int64_t batch, int64_t head, int64_t row, int64_t column) {
  const int64_t* strides = tensor->strides;
  int64_t offset = batch * strides[0] + head * strides[1] + row * strides[2] + column * strides[3];
#ifdef NARROW_OFFSETS
  offset = (int32_t)offset;
#endif
  return (float*)((char*)tensor->data + tensor->byte_offset) + offset;
}

static void attend(const SdpaCall* call, int64_t batch, int64_t head, int64_t query) {
  const SdpaProblem* problem = call->problem;
  const SdpaTensors* tensors = call->tensors;
  for (int64_t column = 0; column < problem->value_dim; ++column) {
    double total = 0;
    double sum = 0;
    for (int64_t key = 0; key < problem->kv_len; ++key) {
      double score = 0;
      for (int64_t i = 0; i < problem->head_dim; ++i)
        score += *element(tensors->q, batch, head, query, i) * *element(tensors->k, batch, head, key, i);
      const double weight = exp(score * problem->scale);
      total += weight;
      sum += weight * *element(tensors->v, batch, head, key, column);
    }
    *element(tensors->out, batch, head, query, column) = (float)(sum / total);
  }
}

static SdpaStatus run(const SdpaCall* call) {
  for (int64_t batch = 0; batch < call->problem->batch; ++batch)
    for (int64_t head = 0; head < call->problem->heads; ++head)
      for (int64_t query = 0; query < call->problem->seq_len; ++query) attend(call, batch, head, query);
#ifdef WRITES_PADDING
  if (call->problem->features & SDPA_VIEW_STRIDED) element(call->tensors->k, 0, 0, 0, 0)[1] = 0;
#endif
  return SDPA_OK;
}

const SdpaPlugin* sdpa_plugin(void) {
  static const SdpaPlugin plugin = {.version = SDPA_PLUGIN_VERSION,
                                    .size = sizeof(SdpaPlugin),
                                    .name = "views",
                                    .features = SDPA_CPU | SDPA_FLOAT32 | SDPA_LAYOUT_BHSD | SDPA_VIEW_FUSED |
                                                SDPA_VIEW_OFFSET | SDPA_VIEW_STRIDED | SDPA_VIEW_MIXED |
                                                SDPA_VIEW_FAR,
                                    .run = run};
  return &plugin;
}
