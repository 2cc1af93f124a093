// Values that fixed point cannot hold, in shapes large enough for the CPU's flash to try it.
#include <catch2/catch_test_macros.hpp>

#include "backends/own_backends.hpp"
#include "harness.hpp"
#include "sweep/probes/catalogue.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

using Formula = std::function<double(std::int64_t row, std::int64_t column)>;

/// From -1 to 1, with no pattern that matters here.
double scattered(std::int64_t row, std::int64_t column) {
  return std::sin(static_cast<double>((row * 131 + column * 17) * (row + column + 3)));
}

void set_formula(const TensorView& view, const Formula& formula) {
  set_elements(view, [&](auto /*head*/, auto row, auto column) { return formula(row, column); });
}

Case fixed_point_case(DType dtype, Pass pass) {
  if (device().id().kind != DeviceKind::cpu) SKIP("only the CPU has fixed point");
  return {.problem = {
              .seq_len = 131, .kv_len = 128, .head_dim = 64, .value_dim = 35, .dtype = dtype, .pass = pass}};
}

void check_flash(const Probe& probe) {
  INFO(case_id(probe.item));
  Trial trial(probe);
  for_each_backend(probe.item.problem, [&](const Implementation& backend) {
    if (backend.name() != "flash") return;
    trial.run(backend);
    trial.require_right();
  });
}

void check_halves(const Edit& edit, Causal causal = Causal::none) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    Case item = fixed_point_case(dtype, Pass::forward_backward);
    item.problem.causal = causal;
    if (causal != Causal::none) item.problem.seq_len = item.problem.kv_len = 259;
    check_flash({item, edit});
  }
}

}  // namespace

TEST_CASE("fixed point: parallel vectors of any length do not overflow", "[backward]") {
  for (const double value : {0.7051, 0.7065, 0.708, -1.0}) {
    check_halves([value](const Tensors& host) {
      for (const TensorView& view : {host.q, host.k, host.v, host.grad_out}) set_all(view, value);
    });
  }
}

TEST_CASE("fixed point: a flat tail beside one heavy key keeps its weight", "[backward]") {
  // Each of the others has about 0.45 of the least weight that 15 bits hold.
  check_halves([](const Tensors& host) {
    set_all(host.q, 1);
    set_formula(host.k, [](auto key, auto) { return key == 0 ? 1.4 : 0; });
    set_formula(host.v, [](auto key, auto) { return key == 0 ? 1 : -1; });
  });
}

TEST_CASE("fixed point: large values of other keys do not coarsen a row", "[backward]") {
  check_halves(
      [](const Tensors& host) {
        set_formula(host.v,
                    [](auto key, auto column) { return scattered(key, column) * (key < 60 ? 0.01 : 1000); });
      },
      Causal::top_left);
}

TEST_CASE("fixed point: an outlier in K does not drown the features that decide", "[backward]") {
  for (const auto& [outlier, query] : {std::pair{30.0, 0.5}, {30.0, 4.0}, {3000.0, 4.0}}) {
    for (const bool are_equal : {false, true}) {
      check_halves([=](const Tensors& host) {
        set_formula(host.q, [=](auto, auto column) { return column == 0 ? 0 : query; });
        set_formula(host.k, [=](auto key, auto column) {
          return column == 0 ? outlier : 0.02 * scattered(key, are_equal ? 0 : column);
        });
      });
    }
  }
}

TEST_CASE("fixed point: values whose squares leave float32", "[backward]") {
  for (const double size : {1e-30, 1e25}) {
    for (const TensorMember member : {&Tensors::v, &Tensors::grad_out}) {
      check_flash({fixed_point_case(DType::bfloat16, Pass::forward_backward), [=](const Tensors& host) {
                     set_formula(host.*member,
                                 [=](auto row, auto column) { return size * scattered(row, column); });
                   }});
    }
  }
  // The whole output comes from weights of e^-64.
  check_flash({fixed_point_case(DType::bfloat16, Pass::forward_backward), [](const Tensors& host) {
                 set_all(host.q, 1);
                 set_formula(host.k, [](auto key, auto) { return key == 0 ? 8 : 0; });
                 set_formula(host.v,
                             [](auto key, auto column) { return key == 0 ? 0 : scattered(key, column); });
               }});
}

TEST_CASE("fixed point: the LSE of equal keys does not show the rounding of q", "[forward]") {
  Case item = fixed_point_case(DType::float16, Pass::forward);
  item.problem.return_lse = item.problem.kv_rotation = true;
  item.problem.kv_len = 1024;
  check_flash({item, [](const Tensors& host) {
                 set_formula(host.k, [](auto, auto column) { return scattered(1, column); });
               }});
}

TEST_CASE("fixed point: a NaN is not rounded away", "[forward]") {
  for (const TensorMember member : {&Tensors::q, &Tensors::k, &Tensors::v}) {
    check_flash({fixed_point_case(DType::float16, Pass::forward), [=](const Tensors& host) {
                   set_formula(host.*member, [](auto row, auto column) {
                     return row == 21 && column == 5 ? NAN : scattered(row, column);
                   });
                 }});
  }
}

TEST_CASE("a sequence's prefill on the CPU has the same bits in a batch that changes its blocks",
          "[forward]") {
  const auto output_in_batch_of = [](std::int64_t batch) {
    Case item = fixed_point_case(DType::float16, Pass::forward);
    item.problem.batch = batch;
    item.problem.seq_len = item.problem.kv_len = 333;
    item.problem.causal = Causal::top_left;
    Trial trial({item, [](const Tensors& host) {
                   for (const TensorView& view : {host.q, host.k, host.v}) set_formula(view, scattered);
                 }});
    trial.run(implementation_of(Backend::flash));
    std::vector<double> output;
    output.reserve(333 * item.problem.value_dim);
    for (std::int64_t at = 0; at < 333 * item.problem.value_dim; ++at)
      output.push_back(trial.at(&Tensors::out, 0, at % 333, at / 333));
    return output;
  };
  const std::vector<double> alone = output_in_batch_of(1);
  CHECK(alone == output_in_batch_of(25));
}
