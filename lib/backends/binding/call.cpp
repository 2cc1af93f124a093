#include "backends/binding/call.hpp"

#include <cmath>
#include <span>

#include "backends/binding/cache.hpp"
#include "support/errors.hpp"

namespace sdpa::binding {

LibraryCall unpack(const PackedCall& packed) {
  Options options{.causal = packed.is_causal != 0 ? Causal::top_left : Causal::none,
                  .dropout = packed.dropout,
                  .dropout_seed = packed.seed};
  if (!std::isnan(packed.scale)) options.scale = packed.scale;
  Gradients gradients;
  const std::array by_role{&options.mask, &options.lse,  &gradients.grad_out,
                           &gradients.dq, &gradients.dk, &gradients.dv};
  for (const PackedExtra& extra : std::span(reinterpret_cast<const PackedExtra*>(&packed + 1),
                                            static_cast<std::size_t>(packed.extra_count))) {
    *by_role.at(static_cast<std::size_t>(extra.role)) = packed.view(extra.tensor);
  }
  TensorView k = packed.view(packed.k), v = packed.view(packed.v);
  if (packed.key_dtype >= 0) {
    const Tensors stored = CacheLayout(packed).tensors();
    k = stored.k;
    v = stored.v;
    options.k_scale = stored.k_scale;
    options.v_scale = stored.v_scale;
    options.kv_rotation = packed.is_rotated != 0;
  }
  try {
    LibraryCall call = describe_call(packed.view(packed.q), k, v, packed.view(packed.out),
                                     gradients.grad_out ? &gradients : nullptr, options);
    if (!call.stride_refusals.empty()) throw Unsupported(call.stride_refusals);
    // To the program they are two tensors, each with its own gradient.
    call.problem.shared_kv = false;
    return call;
  } catch (const std::invalid_argument& fault) {
    throw Unsupported({fault.what()});
  }
}

}  // namespace sdpa::binding
