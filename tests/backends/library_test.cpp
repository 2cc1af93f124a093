#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <thread>

#include "sdpa/sdpa.hpp"

using namespace sdpa;
using Catch::Matchers::ContainsSubstring;
using Order = std::vector<Backend>;
using enum Backend;

namespace {

template <typename Value = float>
struct Tensor {
  explicit Tensor(const Extents& shape, DType dtype = DType::float32)
      : values(shape[0] * shape[1] * shape[2] * shape[3]),
        view(TensorView::contiguous(values.data(), dtype, shape)) {}
  std::vector<Value> values;
  TensorView view;
};

/// Q is zero and V[j] is j, so an output is the mean index of the keys that its row sees.
struct Call {
  explicit Call(std::int64_t head_dim = 1) : q({1, 1, 2, head_dim}), k({1, 1, 5, head_dim}) {
    v.values.assign({0, 1, 2, 3, 4});
  }
  Backend operator()(const Options& options = {}) const {
    return scaled_dot_product_attention(q.view, k.view, v.view, out.view, options);
  }
  bool gives(float first, float second) const {
    return std::abs(out.values[0] - first) < 1e-6 && std::abs(out.values[1] - second) < 1e-6;
  }

  Tensor<> q, k, v{{1, 1, 5, 1}}, out{{1, 1, 2, 1}};
};

}  // namespace

TEST_CASE("the call takes the first enabled backend that accepts") {
  const Call call;
  CHECK(call({.causal = Causal::bottom_right}) == flash);
  CHECK(call.gives(1.5, 2));

  Tensor<std::uint8_t> mask({1, 1, 1, 5}, DType::boolean);
  mask.values[3] = 1;
  CHECK(call({.mask = mask.view}) == flash);
  CHECK(call.gives(3, 3));

  CHECK(Call(600)() == efficient);

  enable_flash(false);
  enable_efficient(false);
  CHECK(call({.causal = Causal::top_left}) == math);
  CHECK(call.gives(0, 0.5));
  enable_flash(true);
  enable_efficient(true);
}

TEST_CASE("the error has every reason of every backend") {
  const Call call(600);
  const KernelScope scope(flash);
  CHECK_THROWS_AS(call({.scale = 1e31}), NoBackendError);
  CHECK_THROWS_WITH(call({.scale = 1e31}),
                    ContainsSubstring("flash: scale is 1e+31") &&
                        ContainsSubstring("flash: head_dim is 600; accepted: up to 576") &&
                        ContainsSubstring("math: it is disabled"));
  CHECK(
      can_use(flash, call.q.view, call.k.view, call.v.view, call.out.view, {.scale = 1e31}).reasons.size() ==
      2);
  CHECK(can_use(math, call.q.view, call.k.view, call.v.view, call.out.view));
}

TEST_CASE("a scope nests, drops duplicates, and restores the switches and the order") {
  const Call call;
  {
    const KernelScope outer({math, efficient, math}, true);
    CHECK(priority_order() == Order{math, efficient, flash});
    CHECK(call() == math);
    try {
      const KernelScope inner(flash, true);
      CHECK(priority_order() == Order{flash, math, efficient});
      enable_math(true);
      throw std::runtime_error("leaving");
    } catch (const std::runtime_error&) {
      CHECK(priority_order() == Order{math, efficient, flash});
      CHECK_FALSE(is_enabled(flash));
    }
    Backend elsewhere = math;
    std::jthread([&] { elsewhere = call(); }).join();
    CHECK(elsewhere == flash);
  }
  const KernelScope unordered({math, efficient});
  CHECK(call() == efficient);
  CHECK_THROWS_AS(KernelScope(Order{}), std::invalid_argument);
  CHECK(priority_order() == Order{flash, efficient, math});
}

TEST_CASE("tensors that do not fit together are named") {
  Call call(2);
  call.out.view.shape[2] = 3;
  CHECK_THROWS_WITH(call(), "out has shape [1, 1, 3, 1]; the other arguments need [1, 1, 2, 1]");
  call.out.view.shape[2] = 2;
  call.v.view.dtype = DType::float64;
  CHECK_THROWS_WITH(call(), ContainsSubstring("v is float64 and q is float32"));
  call.v.view.dtype = DType::float32;
  CHECK_THROWS_WITH(call({.dropout = 1}), ContainsSubstring("dropout is 1"));
  CHECK_THROWS_WITH(call({.mask = call.k.view}), ContainsSubstring("does not broadcast"));
  call.k.view.strides = {10, 10, 1, 5};
  CHECK_THROWS_WITH(call(), ContainsSubstring("the last dimension of k has stride 5"));
}

TEST_CASE("ragged batches, paged caches and gradients go through the call") {
  Call call;
  set_thread_count(2);
  call({.seq_lens = {1, 1}, .kv_lens = {2, 3}});
  CHECK(call.gives(0.5, 3));

  Tensor<> dq({1, 1, 2, 1}), dk({1, 1, 5, 1}), dv({1, 1, 5, 1}), grad_out({1, 1, 2, 1});
  grad_out.values.assign({1, 4});
  scaled_dot_product_attention(call.q.view, call.k.view, call.v.view, call.out.view,
                               {grad_out.view, dq.view, dk.view, dv.view}, {.causal = Causal::top_left});
  CHECK(dv.values == std::vector<float>{3, 2, 0, 0, 0});

  Tensor<std::int32_t> table({1, 1, 1, 3}, DType::int32);
  table.values.assign({4, 1, 0});
  call.k.view = TensorView::contiguous(call.k.values.data(), DType::float32, {5, 1, 1, 1});
  call.v.view = TensorView::contiguous(call.v.values.data(), DType::float32, {5, 1, 1, 1});
  call({.block_table = table.view, .paged_kv_len = 2});
  CHECK(call.gives(2.5, 2.5));
}

TEST_CASE("quantised and shared caches, structured masks and the LSE go through the call") {
  const Call call;
  Tensor<> lse({1, 1, 1, 2});
  call({.causal = Causal::top_left, .prefix_len = 3, .lse = lse.view});
  CHECK(call.gives(1, 1));
  CHECK(std::abs(lse.values[1] - std::log(3.0F)) < 1e-6);
  call({.chunk_size = 2});
  CHECK(call.gives(2.5, 4));

  Tensor<std::uint8_t> blocks({1, 1, 1, 3}, DType::boolean);
  blocks.values.assign({1, 0, 0});
  call({.block_mask = blocks.view, .block_size = 2});
  CHECK(call.gives(0.5, 0.5));
  CHECK_THROWS_WITH(call({.block_mask = blocks.view}), ContainsSubstring("block_size"));

  // Each key is (value, 0), and V is its first column.
  Tensor<> q({1, 1, 2, 2}), scale({1, 1, 1, 1});
  Tensor<std::int8_t> k({1, 1, 2, 2}, DType::int8);
  k.values.assign({-6, 0, 100, 0});
  scale.values[0] = 0.5;
  TensorView v = k.view;
  v.shape[3] = 1;
  scaled_dot_product_attention(q.view, k.view, v, call.out.view,
                               {.k_scale = scale.view, .v_scale = scale.view, .documents = {1, 1}});
  CHECK(call.gives(-3, 50));
  CHECK_THROWS_WITH(scaled_dot_product_attention(q.view, k.view, v, call.out.view), "k_scale has no data");
  CHECK_THROWS_WITH(call({.v_scale = scale.view}), ContainsSubstring("has no scale"));
}
