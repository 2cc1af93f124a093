// The library's call, with tensors on a GPU and the caller's stream.
#include <catch2/catch_test_macros.hpp>

#include "device/cuda/check.hpp"
#include "kernels/conformance/harness.hpp"
#include "sdpa/sdpa.hpp"

using namespace sdpa;

TEST_CASE("the library's call takes device tensors and the caller's stream", "[library]") {
  Problem problem{.batch = 2,
                  .heads = 2,
                  .kv_heads = 1,
                  .seq_len = 20,
                  .kv_len = 37,
                  .head_dim = 16,
                  .value_dim = 16,
                  .dtype = DType::float16};
  problem.causal = Causal::bottom_right;
  test::device();
  cu::Stream handle = nullptr;
  check_cuda(cu::driver().create_stream(&handle, cu::stream_non_blocking), "creating a stream");
  const cu::Owned<cu::Stream, &cu::Driver::destroy_stream> stream(handle);

  for (const Backend backend : {Backend::flash, Backend::efficient, Backend::math}) {
    if (backend != Backend::math && test::device().compute_capability() < 80) continue;
    INFO(name_of(backend));
    test::Trial trial({.item = {.problem = problem}});
    const Tensors& on_gpu = trial.tensors().on_device();
    const KernelScope only(backend);
    const Options options{.causal = problem.causal, .stream = handle};
    CHECK(scaled_dot_product_attention(on_gpu.q, on_gpu.k, on_gpu.v, on_gpu.out, options) == backend);
    check_cuda(cu::driver().synchronize_stream(handle), "running attention");
    trial.tensors().fetch_outputs();
    trial.require_right();
    CHECK(trial.tensors().find_damage().empty());
  }
}
