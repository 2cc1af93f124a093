#include "backends/plugins/plugin_call.hpp"

#include <map>

#include "backends/plugins/features.hpp"
#include "core/dtype.hpp"

namespace sdpa {
namespace {

DLDataType to_dlpack(DType dtype) {
  return {traits_of(dtype).dlpack_code, static_cast<std::uint8_t>(has_blocks(dtype) ? 8 : 8 * size_of(dtype)),
          1};
}

const DLTensor*& slot_of(WorkerTensors& tensors, std::string_view name) {
  static const std::map<std::string_view, const DLTensor * WorkerTensors::*> slots{
      {"q", &SdpaTensors::q},
      {"k", &SdpaTensors::k},
      {"v", &SdpaTensors::v},
      {"mask", &SdpaTensors::mask},
      {"alibi_slopes", &SdpaTensors::alibi_slopes},
      {"sinks", &SdpaTensors::sinks},
      {"q_offsets", &SdpaTensors::q_offsets},
      {"kv_offsets", &SdpaTensors::kv_offsets},
      {"block_table", &SdpaTensors::block_table},
      {"grad_out", &SdpaTensors::grad_out},
      {"out", &SdpaTensors::out},
      {"dq", &SdpaTensors::dq},
      {"dk", &SdpaTensors::dk},
      {"dv", &SdpaTensors::dv},
      {"q_scale", &SdpaTensors::q_scale},
      {"k_scale", &SdpaTensors::k_scale},
      {"v_scale", &SdpaTensors::v_scale},
      {"document_offsets", &SdpaTensors::document_offsets},
      {"block_mask", &SdpaTensors::block_mask},
      {"lse", &SdpaTensors::lse},
      {"dmask", &SdpaTensors::dmask},
      {"dsinks", &SdpaTensors::dsinks},
      {"key_indices", &SdpaTensors::key_indices},
      {"x", &WorkerTensors::x},
      {"w_q", &WorkerTensors::w_q},
      {"w_k", &WorkerTensors::w_k},
      {"w_v", &WorkerTensors::w_v},
      {"w_out", &WorkerTensors::w_out},
      {"dx", &WorkerTensors::dx}};
  return tensors.*slots.at(name);
}

}  // namespace

DLDevice to_dlpack(DeviceId device) {
  return {device.kind == DeviceKind::cpu ? kDLCPU : kDLCUDA, device.index};
}

PluginCall::PluginCall(const Problem& problem, const SdpaContext& context, DeviceId device,
                       std::uint64_t offered)
    : ragged_(problem.ragged),
      documents_(problem.documents.value_or(Documents()).lengths),
      places_(placements(problem, device.kind)),
      problem_{.size = sizeof(SdpaProblem),
               .pass = static_cast<std::int32_t>(problem.pass),
               .features = needed_features(problem, device, offered),
               .batch = problem.batch,
               .heads = problem.heads,
               .kv_heads = problem.kv_heads,
               .seq_len = problem.seq_len,
               .kv_len = problem.kv_len,
               .head_dim = problem.head_dim,
               .value_dim = problem.value_dim,
               .dtype = to_dlpack(problem.dtype),
               .scale_is_default = problem.scale ? 0 : 1,
               .scale = problem.effective_scale(),
               .window_left = problem.window_left.value_or(-1),
               .window_right = problem.window_right.value_or(-1),
               .softcap = problem.softcap.value_or(0),
               .dropout = problem.dropout,
               .dropout_seed = problem.dropout_seed,
               .seq_lens = ragged_ ? ragged_->seq_lens.data() : nullptr,
               .kv_lens = ragged_ ? ragged_->kv_lens.data() : nullptr,
               .page_size = problem.page_size.value_or(0),
               .prefix_len = problem.prefix_len,
               .chunk_size = problem.chunk_size,
               .document_count = std::ssize(documents_),
               .document_lens = documents_.empty() ? nullptr : documents_.data(),
               .block_size = problem.block_sparsity ? problem.block_sparsity->block : 0,
               .block_keep = problem.block_sparsity ? problem.block_sparsity->keep : 0,
               .v_dtype = cache_feature(problem, problem.value_dtype()),
               .k_rotation = problem.kv_rotation ? problem.key_rotation() : 0,
               .v_rotation = problem.kv_rotation ? problem.value_rotation() : 0,
               .top_k = problem.top_k,
               .top_k_block = problem.top_k_block},
      call_{.size = sizeof(SdpaCall), .context = &context, .problem = &problem_, .tensors = &tensors_} {
  described_.reserve(places_.size());
  for (Placement& place : places_) {
    TensorSpec& spec = place.spec;
    spec.view.strides = place.strides;
    if (TensorView& view = spec.view; has_blocks(view.dtype)) {
      view.shape[3] = bytes_of(view.dtype, view.shape[3]);
      for (std::size_t axis = 0; axis < 3; ++axis)
        view.strides[axis] = bytes_of(view.dtype, view.strides[axis]);
    }
    slot_of(tensors_, spec.name) = &described_.emplace_back(
        DLTensor{.device = context.device,
                 .ndim = spec.rank,
                 .dtype = to_dlpack(spec.view.dtype),
                 .shape = spec.view.shape.data() + (4 - spec.rank),
                 .strides = spec.view.strides.data() + (4 - spec.rank),
                 .byte_offset = static_cast<std::uint64_t>(bytes_of(spec.view.dtype, place.offset))});
  }
}

void PluginCall::bind(const Tensors& tensors, void* workspace) {
  for (std::size_t i = 0; i < places_.size(); ++i)
    described_[i].data =
        static_cast<char*>((tensors.*places_[i].spec.member).data) - described_[i].byte_offset;
  tensors_.workspace = workspace;
}

}  // namespace sdpa
