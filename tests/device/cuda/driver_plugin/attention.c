/* A CUDA plugin that needs no toolkit: one PTX kernel, launched through the driver in the harness's context.
 * With FORGETS_SCALE it is wrong. */
#include <sdpa/plugin.h>
#include <stddef.h>

int cuModuleLoadData(void** module, const void* image);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra);

/* Block (i, h) has query i of head h, and each of its threads one element of the output. */
static const char ptx[] =
    ".version 8.0\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".visible .entry plain_attention(.param .u64 q, .param .u64 k, .param .u64 v, .param .u64 out,\n"
    "                                .param .u32 keys, .param .u32 dim, .param .f32 scale) {\n"
    "  .reg .pred %more;\n"
    "  .reg .u32 %query, %queries, %head, %element, %elements, %keys, %dim, %left, %index;\n"
    "  .reg .u64 %q, %k, %v, %out, %next;\n"
    "  .reg .f32 %scale, %a, %b, %score, %highest, %fade, %weight, %sum, %total;\n"
    "  ld.param.u64 %q, [q]; ld.param.u64 %k, [k]; ld.param.u64 %v, [v]; ld.param.u64 %out, [out];\n"
    "  ld.param.u32 %keys, [keys]; ld.param.u32 %dim, [dim]; ld.param.f32 %scale, [scale];\n"
    "  mov.u32 %query, %ctaid.x; mov.u32 %queries, %nctaid.x; mov.u32 %head, %ctaid.y;\n"
    "  mov.u32 %element, %tid.x; mov.u32 %elements, %ntid.x;\n"
    "  mad.lo.u32 %query, %head, %queries, %query;\n"
    "  mul.lo.u32 %index, %query, %dim; mad.wide.u32 %q, %index, 4, %q;\n"
    "  mad.lo.u32 %index, %query, %elements, %element; mad.wide.u32 %out, %index, 4, %out;\n"
    "  mul.lo.u32 %head, %head, %keys;\n"
    "  mul.lo.u32 %index, %head, %dim; mad.wide.u32 %k, %index, 4, %k;\n"
    "  mad.lo.u32 %index, %head, %elements, %element; mad.wide.u32 %v, %index, 4, %v;\n"
    "  mov.f32 %highest, 0fFF800000; mov.f32 %sum, 0f00000000; mov.f32 %total, 0f00000000;\n"
    "next_key:\n"
    "  mov.f32 %score, 0f00000000; mov.u64 %next, %q; mov.u32 %left, %dim;\n"
    "next_product:\n"
    "  ld.global.f32 %a, [%next]; ld.global.f32 %b, [%k]; fma.rn.f32 %score, %a, %b, %score;\n"
    "  add.u64 %next, %next, 4; add.u64 %k, %k, 4;\n"
    "  sub.u32 %left, %left, 1; setp.ne.u32 %more, %left, 0; @%more bra next_product;\n"
    "  mul.f32 %score, %score, %scale; max.f32 %a, %highest, %score;\n"
    "  sub.f32 %fade, %highest, %a; ex2.approx.f32 %fade, %fade; mov.f32 %highest, %a;\n"
    "  sub.f32 %weight, %score, %a; ex2.approx.f32 %weight, %weight;\n"
    "  fma.rn.f32 %sum, %sum, %fade, %weight;\n"
    "  ld.global.f32 %b, [%v]; mul.f32 %b, %b, %weight; fma.rn.f32 %total, %total, %fade, %b;\n"
    "  mad.wide.u32 %v, %elements, 4, %v;\n"
    "  sub.u32 %keys, %keys, 1; setp.ne.u32 %more, %keys, 0; @%more bra next_key;\n"
    "  div.rn.f32 %total, %total, %sum; st.global.f32 [%out], %total;\n"
    "  ret;\n"
    "}\n";

static void* kernel;

static SdpaStatus load(const SdpaContext* context) {
  void* module = NULL;
  if (cuModuleLoadData(&module, ptx) == 0 && cuModuleGetFunction(&kernel, module, "plain_attention") == 0)
    return SDPA_OK;
  context->report(context, "the driver did not load the kernel");
  return SDPA_ERROR;
}

static SdpaStatus run(const SdpaCall* call) {
  const SdpaProblem* problem = call->problem;
  const SdpaTensors* tensors = call->tensors;
  void *q = tensors->q->data, *k = tensors->k->data, *v = tensors->v->data, *out = tensors->out->data;
  unsigned keys = problem->kv_len, dim = problem->head_dim;
  float scale = (float)(1.4426950408889634 * (FORGETS_SCALE ? 1 : problem->scale)); /* For powers of two. */
  void* arguments[] = {(void*)&q, (void*)&k, (void*)&v, (void*)&out, &keys, &dim, &scale};
  const int status = cuLaunchKernel(kernel, problem->seq_len, problem->batch * problem->heads, 1,
                                    problem->value_dim, 1, 1, 0, call->context->stream, arguments, NULL);
  return status == 0 ? SDPA_OK : SDPA_ERROR;
}

const SdpaPlugin* sdpa_plugin(void) {
  static const SdpaPlugin plugin = {
      .version = SDPA_PLUGIN_VERSION,
      .size = sizeof(SdpaPlugin),
      .name = FORGETS_SCALE ? "unscaled" : "ptx",
      .description = "one PTX kernel, through the driver",
      .features = SDPA_CUDA | SDPA_FLOAT32 | SDPA_LAYOUT_BHSD,
      .run = run,
      .open = load,
  };
  return &plugin;
}
