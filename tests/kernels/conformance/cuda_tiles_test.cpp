// Shapes that reach each CUDA kernel, with several tiles each way and a ragged edge. Random cases are too
// small for some of them.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <utility>

#include "backends/own_backends.hpp"
#include "harness.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

void check(Backend backend, const Problem& problem, MaskKind mask = MaskKind::none) {
  Case item{.problem = problem, .mask = mask};
  item.problem.mask = generated_mask_shape(mask, problem);
  check_on_cuda(std::string(name_of(backend)), item);
}

Problem training(DType dtype, std::int64_t head_dim, std::int64_t value_dim) {
  return {.heads = 2,
          .seq_len = 75,
          .kv_len = 203,
          .head_dim = head_dim,
          .value_dim = value_dim,
          .dtype = dtype,
          .causal = Causal::bottom_right,
          .pass = Pass::forward_backward};
}

Problem inference(DType dtype, std::int64_t head_dim, std::int64_t value_dim) {
  Problem problem = training(dtype, head_dim, value_dim);
  problem.seq_len = 35;
  problem.kv_len = 139;
  problem.pass = Pass::forward;
  problem.return_lse = true;
  return problem;
}

Problem with_options(Problem problem) {
  problem.window_left = 90;
  problem.softcap = 3;
  problem.alibi = problem.sinks = true;
  problem.dropout = 0.25;
  problem.page_size = 24;
  return problem;
}

}  // namespace

TEST_CASE("CUDA flash: each width, plain, with options and decoding", "[backward]") {
  using Sizes = std::pair<std::int64_t, std::int64_t>;
  for (const auto& [dtype, sizes] :
       {std::pair{DType::float16, std::vector<Sizes>{{64, 64}, {96, 128}, {256, 256}}},
        std::pair{DType::bfloat16, std::vector<Sizes>{{24, 56}, {128, 72}, {192, 128}}}}) {
    for (const auto& [head_dim, value_dim] : sizes) {
      Problem problem = training(dtype, head_dim, value_dim);
      check(Backend::flash, problem);
      check(Backend::flash, with_options(problem));
      problem.seq_len = 3;
      check(Backend::flash, with_options(problem));
    }
  }
}

TEST_CASE("CUDA flash: plain tiles under a window, ragged, with rows and sequences that see nothing",
          "[backward]") {
  for (const std::int64_t head_dim : {32, 80}) {
    Problem problem = training(DType::float16, head_dim, head_dim);
    problem.batch = 4;
    problem.ragged = Ragged{{150, 0, 70, 5}, {90, 7, 203, 0}};
    problem.seq_len = 150;
    problem.window_left = 40;
    problem.sinks = true;
    check(Backend::flash, problem);
  }
}

TEST_CASE("CUDA flash:atomic: each kernel, with keys that several blocks own", "[backward]") {
  for (const auto& [dtype, head_dim, value_dim] :
       {std::tuple{DType::float16, 64, 24}, {DType::bfloat16, 72, 128}}) {
    Problem problem = training(dtype, head_dim, value_dim);
    check_on_cuda("flash:atomic", {.problem = problem});
    problem.seq_len = 37;
    check_on_cuda("flash:atomic", {.problem = with_options(problem)});
  }
  Problem ragged = training(DType::bfloat16, 16, 16);
  ragged.batch = 4;
  ragged.ragged = Ragged{{75, 0, 70, 5}, {40, 7, 203, 0}};
  ragged.window_left = 40;
  check_on_cuda("flash:atomic", {.problem = ragged});
}

TEST_CASE("CUDA efficient: narrow heads, and heads wider than a tile on either side", "[backward]") {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    check(Backend::efficient, training(dtype, 40, 64), MaskKind::boolean);
    Problem problem = dtype == DType::float16 ? training(dtype, 48, 264) : training(dtype, 131, 70);
    problem.kv_len = 100;
    check(Backend::efficient, with_options(problem), MaskKind::additive);
  }
}

TEST_CASE("CUDA: keys split across blocks, some of which get none", "[backward]") {
  for (const Backend backend : {Backend::flash, Backend::efficient}) {
    Problem decode{.batch = 3,
                   .heads = 3,
                   .seq_len = 2,
                   .kv_len = 800,
                   .head_dim = 16,
                   .value_dim = 136,
                   .dtype = DType::bfloat16,
                   .causal = Causal::bottom_right,
                   .pass = Pass::forward_backward,
                   .ragged = Ragged{{1, 2, 1}, {800, 1, 0}}};
    decode.sinks = true;
    check(backend, decode);
    decode.value_dim = 8;
    // efficient splits no ragged batch.
    if (backend == Backend::efficient) decode.ragged.reset();
    decode.dropout = 0.5;
    decode.page_size = 16;
    check(backend, decode);
    check(backend, {.seq_len = 70, .kv_len = 600, .head_dim = 16, .value_dim = 16, .dtype = DType::float16});
  }
}

TEST_CASE("CUDA flash: 8-bit caches in each kind of tile, with an LSE", "[forward]") {
  struct Variant {
    DType dtype, cache;
    std::int64_t head_dim, value_dim;
  };
  for (const Variant& variant :
       {Variant{DType::float16, DType::float8_e4m3, 128, 72}, Variant{DType::bfloat16, DType::int8, 200, 256},
        Variant{DType::bfloat16, DType::float8_e5m2, 40, 24}}) {
    Problem problem = inference(variant.dtype, variant.head_dim, variant.value_dim);
    problem.kv_dtype = variant.cache;
    check(Backend::flash, problem);
    problem.seq_len = 2;
    problem.kv_len = 300;
    problem.page_size = 16;
    check(Backend::flash, problem);
  }
}

TEST_CASE("CUDA flash: latent decode, and other heads wider than 256", "[forward]") {
  Problem latent = inference(DType::bfloat16, 576, 512);
  latent.shared_kv = true;
  latent.scale = 1 / std::sqrt(192.0);
  latent.heads = 128;
  latent.seq_len = 1;
  latent.kv_len = 50;
  check(Backend::flash, latent);
  latent.heads = 20;
  latent.kv_len = 270;
  latent.page_size = 64;
  latent.kv_dtype = DType::float8_e4m3;
  check(Backend::flash, latent);
  latent.heads = 2;
  latent.seq_len = 18;
  latent.value_dim = 576;
  latent.block_sparsity = BlockSparsity{20, 0.5};
  check(Backend::flash, with_options(latent));

  for (const auto& [head_dim, value_dim] : {std::pair{264, 576}, std::pair{520, 40}}) {
    Problem problem = inference(DType::float16, head_dim, value_dim);
    problem.seq_len = 19;
    problem.kv_len = 40;
    if (value_dim == 40) problem.kv_dtype = DType::int8;
    check(Backend::flash, problem);
  }
}

TEST_CASE("CUDA efficient: narrow inputs that are unaligned, or wider than a tile", "[forward]") {
  for (const auto& [dtype, cache] :
       {std::pair{DType::float8_e4m3, DType::int8}, std::pair{DType::float8_e4m3, DType::float16},
        std::pair{DType::float16, DType::bfloat16}, std::pair{DType::float32, DType::float8_e5m2}}) {
    for (const std::int64_t head_dim : {131, 136}) {
      Problem problem = inference(dtype, head_dim, head_dim);
      problem.seq_len = 5;
      problem.kv_len = 70;
      problem.kv_dtype = cache;
      check(Backend::efficient, problem);
    }
  }
}

TEST_CASE("CUDA: structured masks together, and block masks whose blocks are not tiles", "[backward]") {
  for (const Backend backend : {Backend::flash, Backend::efficient}) {
    Problem problem = training(backend == Backend::flash ? DType::float16 : DType::float32, 16, 16);
    problem.return_lse = true;
    problem.prefix_len = 150;
    problem.chunk_size = 100;
    check(backend, problem);
    problem.seq_len = problem.kv_len;
    problem.documents = Documents{{30, 140, 33}};
    problem.block_sparsity = BlockSparsity{48, 0.5};
    check(backend, problem);

    // Split keys, with more blocks between two kept ones than a warp looks at in one step.
    Problem decode = training(DType::bfloat16, 16, 16);
    decode.seq_len = 2;
    decode.kv_len = 600;
    decode.block_sparsity = BlockSparsity{1, 0.01};
    check(backend, decode);
  }
}

TEST_CASE("CUDA: selected keys in several tiles and splits, for more heads than a tile has", "[backward]") {
  for (const Backend backend : {Backend::efficient, Backend::math}) {
    Problem problem = with_options(training(DType::float16, 16, 136));
    problem.heads = 4;
    problem.kv_heads = 2;
    problem.seq_len = 3;
    problem.top_k = 25;
    problem.top_k_block = 3;
    problem.top_k_per_head = true;
    check(backend, problem, MaskKind::additive);

    Problem decode = inference(DType::bfloat16, 32, 16);
    decode.heads = 66;
    decode.seq_len = 1;
    decode.kv_len = 1100;
    decode.top_k = 270;
    decode.shared_kv = decode.sinks = true;
    decode.page_size = 16;
    decode.kv_dtype = DType::nvfp4;
    check(backend, decode);

    Problem ragged = training(DType::float32, 8, 8);
    ragged.batch = 3;
    ragged.seq_len = 4;
    ragged.kv_len = 1200;
    ragged.ragged = Ragged{{2, 0, 4}, {1200, 5, 2}};
    ragged.top_k = 40;
    check(backend, ragged);
  }
}

TEST_CASE("CUDA efficient: nvfp4 beside another type, in heads wider than a tile", "[forward]") {
  for (const DType dtype : {DType::float16, DType::float32}) {
    Problem problem = inference(dtype, 144, 160);
    problem.seq_len = 3;
    problem.kv_len = 40;
    problem.kv_dtype = dtype == DType::float16 ? DType::nvfp4 : DType::int8;
    problem.v_dtype = dtype == DType::float16 ? DType::int8 : DType::nvfp4;
    check(Backend::efficient, problem);
  }
}

TEST_CASE("CUDA math: rows that take several warps", "[backward]") {
  for (const DType dtype : {DType::float32, DType::float64}) {
    check(Backend::math, {.seq_len = 3,
                          .kv_len = 900,
                          .head_dim = 5,
                          .value_dim = 3,
                          .dtype = dtype,
                          .pass = Pass::forward_backward,
                          .window_left = 700,
                          .softcap = 2});
  }
}

TEST_CASE("CUDA: more batch entries or heads than a grid has blocks along y or z", "[backward]") {
  if (device().info().emulated) SKIP("too slow to emulate; tests/kernels/cuda checks the grid's parts");
  for (const Backend backend : {Backend::flash, Backend::efficient, Backend::math}) {
    Problem problem{.seq_len = 2,
                    .kv_len = 3,
                    .head_dim = 8,
                    .value_dim = 8,
                    .dtype = DType::float16,
                    .pass = Pass::forward_backward};
    problem.batch = 66000;
    check(backend, problem);
    problem.heads = problem.kv_heads = std::exchange(problem.batch, 1);
    check(backend, problem);
  }
}
