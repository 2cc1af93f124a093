// K and V that are not dense must give what their dense copies give.
#include <catch2/catch_test_macros.hpp>

#include "core/dtype.hpp"
#include "harness.hpp"

using namespace sdpa;
using namespace sdpa::test;

namespace {

/// Puts K and V side by side in one buffer, `offset` elements in. Only the rows themselves are touched.
void check_strides(DType dtype, std::int64_t keys, std::int64_t offset, std::int64_t row_stride,
                   std::int64_t kv_heads) {
  constexpr std::int64_t dim = 16;
  const std::int64_t size = size_of(dtype);
  Case item{
      .problem = {
          .heads = 2, .seq_len = 21, .kv_len = keys, .head_dim = dim, .value_dim = dim, .dtype = dtype}};
  Trial trial({item, {}});
  const Buffer fused = device().allocate((offset + (keys - 1) * row_stride + 2 * dim) * size);

  Tensors strided = trial.tensors().on_device();
  for (const TensorMember member : {&Tensors::k, &Tensors::v}) {
    char* const start = static_cast<char*>(fused.get()) + (offset + (member == &Tensors::v ? dim : 0)) * size;
    const char* const dense = static_cast<const char*>((trial.tensors().on_host().*member).data);
    for (std::int64_t key = 0; key < keys; ++key)
      device().upload(start + key * row_stride * size, dense + key * dim * size, dim * size);
    strided.*member = {start, dtype, {1, kv_heads, keys, dim}, {0, 0, row_stride, 1}, device().id()};
  }

  Problem problem = item.problem;
  problem.kv_heads = kv_heads;
  problem.aligned = offset * size % 16 == 0 && row_stride * size % 16 == 0;
  for_each_backend(problem, [&](const Implementation& backend) {
    device().fill(strided.out.data, 0xff, byte_size(strided.out));
    const std::unique_ptr<Plan> plan = backend.prepare(problem, device());
    plan->run(strided);
    device().synchronize();
    trial.tensors().fetch_outputs();
    trial.require_right();
  });
}

}  // namespace

TEST_CASE("slices of a fused buffer, with head stride 0, offset by one element", "[forward]") {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16, DType::float64}) {
    for (const std::int64_t offset : {0, 1}) {
      INFO(name_of(dtype) << ", offset " << offset);
      check_strides(dtype, 70, offset, 48 + offset, 2);
    }
  }
}

TEST_CASE("offsets past 32 bits", "[forward][huge]") {
  check_strides(DType::float16, 3, 0, std::int64_t{1} << 30, 1);
}
