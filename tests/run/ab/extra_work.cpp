// A plugin with a known regression: our real flash kernel, which then does EXTRA_PERCENT of the batch over
// again.
#include <algorithm>
#include <exception>

#include "flash_on_device.hpp"

namespace {

namespace kernels = sdpa::kernels;

kernels::Shape shape_of(const SdpaProblem& problem, std::int64_t batch) {
  const bool half = (problem.features & SDPA_FLOAT16) != 0;
  const bool brain = (problem.features & SDPA_BFLOAT16) != 0;
  const bool causal = (problem.features & SDPA_CAUSAL_TOP_LEFT) != 0;
  return {.element = half ? kernels::Element::float16
                          : (brain ? kernels::Element::bfloat16 : kernels::Element::float32),
          .batch = batch,
          .heads = problem.heads,
          .kv_heads = problem.kv_heads,
          .seq_len = problem.seq_len,
          .kv_len = problem.kv_len,
          .head_dim = problem.head_dim,
          .value_dim = problem.value_dim,
          .total_queries = batch * problem.seq_len,
          .total_keys = batch * problem.kv_len,
          .window_right = causal ? 0 : kernels::unbounded,
          .centre_top_left = causal,
          .scale = problem.scale};
}

std::int64_t workspace_bytes(const SdpaCall* call) {
  const auto bytes_for = [&](std::int64_t batch) {
    return sdpa::test::flash_workspace(shape_of(*call->problem, batch), *call->context);
  };
  const std::int64_t batch = call->problem->batch;
  return std::max(bytes_for(batch), bytes_for(std::max<std::int64_t>(1, batch * EXTRA_PERCENT / 100)));
}

SdpaStatus run(const SdpaCall* call) try {
  const SdpaTensors& tensors = *call->tensors;
  for (const std::int64_t batch : {call->problem->batch, call->problem->batch * EXTRA_PERCENT / 100}) {
    if (batch == 0) continue;
    const kernels::Shape shape = shape_of(*call->problem, batch);
    const auto rows_of = [&](const DLTensor* tensor) -> kernels::Rows {
      return {tensor->data, tensor->strides[0], tensor->strides[1], tensor->strides[2], shape.element};
    };
    sdpa::test::flash_forward(
        {shape, rows_of(tensors.q), rows_of(tensors.k), rows_of(tensors.v), rows_of(tensors.out)},
        tensors.workspace, *call->context);
  }
  return SDPA_OK;
} catch (const std::exception& error) {
  call->context->report(call->context, error.what());
  return SDPA_ERROR;
}

}  // namespace

const SdpaPlugin* sdpa_plugin() {
  static const SdpaPlugin plugin{.version = SDPA_PLUGIN_VERSION,
                                 .size = sizeof(SdpaPlugin),
                                 .name = "calibration",
                                 .description = "sdpa-bench's flash, with extra work",
                                 .features = sdpa::test::flash_features() | SDPA_FLOAT16 | SDPA_BFLOAT16 |
                                             SDPA_LAYOUT_BHSD | SDPA_LAYOUT_BSHD | SDPA_CAUSAL_TOP_LEFT,
                                 .run = run,
                                 .workspace_bytes = workspace_bytes};
  return &plugin;
}
