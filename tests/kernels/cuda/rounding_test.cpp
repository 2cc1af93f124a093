#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>

#include "backends/kernel_params.hpp"
#include "core/dtype.hpp"
#include "gpu.hpp"
#include "rounding_probe.hpp"

using namespace sdpa;
using namespace sdpa::test;

TEST_CASE("single elements round to nearest, with ties to even, and NaN stays NaN") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  std::vector<float> values;
  // Zero, even and odd neighbours, a carry into the exponent, each type's largest value, infinity and NaN.
  for (const std::uint32_t high : {0x0000, 0x3f80, 0x3f81, 0x3fff, 0x477f, 0x7f7f, 0x7f80, 0x7fff}) {
    for (const std::uint32_t low : {0x0000, 0x0001, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xffff}) {
      values.push_back(std::bit_cast<float>(high << 16 | low));
      values.push_back(-values.back());
    }
  }
  const std::int64_t count = std::ssize(values);
  Device& device = emulated_gpu();
  const Buffer source = device.allocate(count * 4);
  const Buffer target = device.allocate(count * 2);
  device.upload(source.get(), values.data(), count * 4);
  store_rounded(static_cast<float*>(source.get()), count,
                dtype == DType::float16 ? kernels::Element::float16 : kernels::Element::bfloat16,
                target.get(), device.stream());
  std::vector<std::uint16_t> results(count);
  device.download(results.data(), target.get(), count * 2);
  for (std::int64_t i = 0; i < count; ++i) {
    INFO(name_of(dtype) << " of " << std::hexfloat << values[i]);
    const double result = load_element(results.data(), dtype, i);
    CHECK((std::isnan(values[i]) ? std::isnan(result) : result == round_to(dtype, values[i])));
  }
}

TEST_CASE("every FP8 and int8 value widens exactly, infinity and NaN included") {
  const DType from = GENERATE(DType::float8_e4m3, DType::float8_e5m2, DType::int8);
  const DType to = GENERATE(DType::float16, DType::bfloat16, DType::float32);
  std::vector<std::uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  Device& device = emulated_gpu();
  const Buffer source = device.allocate(256);
  const Buffer target = device.allocate(256 * size_of(to));
  device.upload(source.get(), bytes.data(), 256);
  widen_256(source.get(), element_of(from), element_of(to), target.get(), device.stream());
  std::vector<float> results(256);
  device.download(results.data(), target.get(), 256 * size_of(to));
  for (std::int64_t i = 0; i < 256; ++i) {
    INFO(name_of(from) << " " << i << " as " << name_of(to));
    const double wanted = load_element(bytes.data(), from, i);
    const double result = load_element(results.data(), to, i);
    CHECK((std::isnan(wanted) ? std::isnan(result) : result == wanted));
  }
}
