#include <cmath>
#include <limits>

#include "core/dtype.hpp"
#include "sweep/probes/catalogue.hpp"

namespace sdpa {
namespace {

void add_mask_cases(Catalogue& cases, DType dtype) {
  for (const MaskKind kind : {MaskKind::boolean, MaskKind::additive}) {
    const double shown = kind == MaskKind::boolean ? 1 : 0;
    const double hidden = kind == MaskKind::boolean ? 0 : -INFINITY;
    cases
        .add("row with no visible key", 2, 6, 10, 8,
             [=](const Tensors& host) {
               set_elements(host.mask, [=](auto, auto row, auto) { return row == 5 ? hidden : shown; });
             })
        .mask = kind;
    cases
        .add("leading tiles all masked", 1, 2, 1100, 8,
             [=](const Tensors& host) {
               set_elements(host.mask, [=](auto, auto, auto key) { return key < 1024 ? hidden : shown; });
             })
        .mask = kind;
  }
  const double lowest = -std::min(traits_of(dtype).largest(), traits_of(DType::float32).largest());
  // float16 has no value large enough to swallow a score whole.
  if (lowest > -1e9) return;
  for (const double value : {lowest, -1e9}) {
    cases
        .add(value == lowest ? "lowest finite mask value" : "mask value of -1e9", 1, 3, 3, 4,
             [=](const Tensors& host) {
               set_elements(host.mask, [=](auto, auto row, auto) { return row == 0 ? value : 0; });
             })
        .mask = MaskKind::additive;
  }
}

void add_value_cases(Catalogue& cases, DType dtype) {
  cases.add("NaN in a query", 1, 5, 5, 8, [](const Tensors& host) {
    set_elements(host.q, [](auto, auto row, auto column) {
      return row == 2 && column == 3 ? std::optional<double>(NAN) : std::nullopt;
    });
  });
  cases
      .add("NaN in a hidden value", 2, 5, 9, 8,
           [](const Tensors& host) {
             set_elements(host.v, [&](auto head, auto key, auto) {
               return head == 0 && key + 1 == host.v.shape[2] ? std::optional<double>(NAN) : std::nullopt;
             });
           })
      .problem.causal = Causal::top_left;
  for (const std::int64_t keys : {1, 63, 65, 127, 129}) {
    cases.add("tile padding takes weight", 1, 3, keys, 64, [](const Tensors& host) {
      set_all(host.q, 4);
      set_all(host.k, -4);
    });
  }
  for (const std::int64_t head_dim : {8, 72}) {
    cases.add("very large logits", 1, 1, 1, head_dim, [=](const Tensors& host) {
      for (const TensorView& view : {host.q, host.k, host.v})
        set_all(view, traits_of(dtype).largest() < 133120 ? 2080 : 133120);
      // Gradients of order 1 times such values would overflow float16, or be all rounding.
      if (host.grad_out) set_all(host.grad_out, 0x1p-12);
    });
  }
  for (const double scale : {0.0, -0.125}) {
    Problem& problem = cases.add("zero or negative scale", 1, 65, 65, 64).problem;
    problem.scale = scale;
    problem.causal = Causal::top_left;
  }
}

/// At head size 64 the scores are 8 * q * k.
void add_range_cases(Catalogue& cases) {
  const auto filled = [](double q, double k) {
    return [=](const Tensors& host) {
      set_all(host.q, q);
      set_all(host.k, k);
    };
  };
  const Edit last_key_wins = [=](const Tensors& host) {
    filled(1, 0)(host);
    set_elements(host.k, [&](auto, auto key, auto) { return key + 1 == host.k.shape[2] ? 25 : 0; });
  };
  cases.add("largest score comes last", 1, 2, 300, 64, last_key_wins);
  cases.add("largest score is hidden", 1, 5, 5, 64, last_key_wins).problem.causal = Causal::top_left;
  cases.add("every score below -50000", 1, 2, 3, 64, filled(96, -96));
  cases.add("very negative log-sum-exp", 1, 1, 65, 64, filled(5, -5));
  cases.add("very negative log-sum-exp", 1, 3, 65, 64, filled(5, -5)).mask = MaskKind::boolean;
  cases.add("large values under flat weights", 1, 2, 128, 64, [](const Tensors& host) {
    set_all(host.q, 0);
    set_all(host.v, 1000);
  });
  cases.add("one large weight and many equal ones", 1, 16, 64, 64, [](const Tensors& host) {
    set_elements(host.q, [](auto, auto row, auto) { return 1 + static_cast<double>(row) / 128; });
    set_elements(host.k, [](auto, auto key, auto) { return key == 0 ? 1.625 : 0; });
  });
  // Each is under 2^-10 of the large one, and together they outweigh it.
  cases.add("one large weight and thousands of small ones", 1, 2, 2048, 64, [](const Tensors& host) {
    set_all(host.q, 1);
    set_elements(host.k, [](auto, auto key, auto) { return key == 0 ? 0.90625 : 0; });
    set_elements(host.v, [](auto, auto key, auto) { return key == 0 ? -1 : 1; });
  });
}

}  // namespace

std::vector<Probe> edge_cases(DType dtype, Pass pass) {
  Catalogue cases(dtype, pass);
  const DType source = Problem{.dtype = dtype}.source_dtype();
  add_mask_cases(cases, source);
  add_value_cases(cases, source);
  add_range_cases(cases);
  return cases.finish();
}

}  // namespace sdpa
