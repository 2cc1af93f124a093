// The `onednn` backend: oneDNN's fused attention on the CPU, as a plugin.
#include <oneapi/dnnl/dnnl_debug.h>
#include <sdpa/plugin.h>

#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>

#include "forms.hpp"

namespace sdpa::onednn {
namespace {

struct Library {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  const Forms* latest = nullptr;
  std::vector<std::int64_t> ways_left;  ///< For the current case, once its fastest has been wrong.
};

Library& library() {
  static Library once;
  return once;
}

/// No exception may cross into the harness.
SdpaStatus guarded(const SdpaContext* context, const auto& action) {
  const auto fail = [&](SdpaStatus status, const std::string& reason) {
    context->report(context, reason.c_str());
    return status;
  };
  try {
    action();
    return SDPA_OK;
  } catch (const Refusal& refusal) {
    return fail(SDPA_UNSUPPORTED, refusal.what());
  } catch (const dnnl::error& error) {
    const std::string reason = std::string("oneDNN: ") + error.what();
    if (error.status == dnnl_out_of_memory) return fail(SDPA_OUT_OF_MEMORY, reason);
    // Such as a reduction over one element, in the backward pass with a single key.
    const bool has_no_kernel = error.status == dnnl_unimplemented ||
                               reason.find("could not create a primitive descriptor") != std::string::npos;
    return fail(has_no_kernel ? SDPA_UNSUPPORTED : SDPA_ERROR, reason);
  } catch (const std::bad_alloc&) {
    return fail(SDPA_OUT_OF_MEMORY, "an allocation failed");
  } catch (const std::exception& error) {
    return fail(SDPA_ERROR, error.what());
  }
}

std::string instruction_set() {
  const std::string name = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return name.starts_with("cpu_isa_") ? name.substr(8) : name;
}

/// The graph API would only say that compiling failed.
void require_matmul(DLDataType dtype) {
  using Memory = dnnl::memory;
  if (dtype.bits != 16) return;
  const bool is_bfloat = dtype.code == kDLBfloat;
  const Memory::desc matrix({64, 64}, is_bfloat ? Memory::data_type::bf16 : Memory::data_type::f16,
                            Memory::format_tag::ab);
  if (dnnl::matmul::primitive_desc(library().engine, matrix, matrix, matrix, {}, /*allow_empty=*/true))
    return;
  throw Refusal(std::string("dtype is ") + (is_bfloat ? "bfloat16" : "float16") +
                "; oneDNN has no matrix product for it on this processor (" + instruction_set() + ")");
}

Forms& plan_of(const SdpaCall* call) { return *static_cast<Forms*>(call->plan); }

SdpaStatus supports(const SdpaCall* call) {
  return guarded(call->context, [&] {
    library().ways_left.clear();
    require_matmul(call->problem->dtype);
    if (call->problem->softcap > 0 && call->problem->pass != SDPA_PASS_FORWARD)
      throw Refusal("softcap is set; oneDNN's backward pattern has none");
    const Attention fused(*call, library().engine, ways_to_cut(*call).front());
  });
}

SdpaStatus prepare(SdpaCall* call) {
  return guarded(call->context, [&] {
    Library& own = library();
    const std::vector<std::int64_t> ways = own.ways_left.empty() ? ways_to_cut(*call) : own.ways_left;
    call->plan = std::make_unique<Forms>(*call, own.engine, ways).release();
    own.latest = &plan_of(call);
  });
}

SdpaStatus prepare_backward(const SdpaCall* call) {
  return guarded(call->context, [&] { plan_of(call).fastest(library().stream).forward(library().stream); });
}

SdpaStatus run(const SdpaCall* call) {
  return guarded(call->context, [&] {
    Attention& attention = plan_of(call).fastest(library().stream);
    if (call->problem->pass != SDPA_PASS_BACKWARD) attention.forward(library().stream);
    if (call->problem->pass != SDPA_PASS_FORWARD) attention.backward(library().stream);
  });
}

}  // namespace
}  // namespace sdpa::onednn

/// See backends/several_forms.hpp. It is called while the last plan lives.
extern "C" __attribute__((visibility("default"))) bool sdpa_pass_over_form() {
  sdpa::onednn::Library& own = sdpa::onednn::library();
  own.ways_left = own.latest->runners_up();
  return !own.ways_left.empty();
}

const SdpaPlugin* sdpa_plugin() {
  using namespace sdpa::onednn;
  const dnnl_version_t& version = *dnnl_version();
  static const std::string description = "oneDNN " + std::to_string(version.major) + "." +
                                         std::to_string(version.minor) + "." + std::to_string(version.patch) +
                                         " graph API, " + instruction_set();
  static const SdpaPlugin plugin{.version = SDPA_PLUGIN_VERSION,
                                 .size = sizeof(SdpaPlugin),
                                 .name = "onednn",
                                 .description = description.c_str(),
                                 .features = SDPA_CPU | SDPA_FLOAT32 | SDPA_FLOAT16 | SDPA_BFLOAT16 |
                                             SDPA_LAYOUT_BHSD | SDPA_LAYOUT_BSHD | SDPA_GROUPED_HEADS |
                                             SDPA_CAUSAL_TOP_LEFT | SDPA_CAUSAL_BOTTOM_RIGHT | SDPA_MASK |
                                             SDPA_SOFTCAP | SDPA_BACKWARD,
                                 .run = run,
                                 .supports = supports,
                                 .expected_bytes = [](const SdpaCall* call) { return expected_bytes(*call); },
                                 .prepare = prepare,
                                 .prepare_backward = prepare_backward,
                                 .release = [](const SdpaCall* call) { delete &plan_of(call); }};
  return &plugin;
}
