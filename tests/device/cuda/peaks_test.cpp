#include "device/cuda/peaks.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>

using namespace sdpa;
using Catch::Matchers::WithinRel;

TEST_CASE("at the clock that a GPU reports, its peaks are the data sheet's") {
  struct Sheet {
    const char* name;
    int compute_capability, multiprocessors;
    double megahertz, float16_tflops, float32_tflops;
  };
  for (const Sheet& gpu :
       std::initializer_list<Sheet>{{"Tesla T4", 75, 40, 1590, 65, 8.1},
                                    {"NVIDIA A100-SXM4-80GB", 80, 108, 1410, 312, 19.5},
                                    {"NVIDIA A100 80GB PCIe", 80, 108, 1410, 312, 19.5},
                                    {"NVIDIA A30", 80, 56, 1440, 165, 10.3},
                                    {"NVIDIA A10", 86, 72, 1695, 125, 31.2},
                                    {"NVIDIA A40", 86, 84, 1740, 149.7, 37.4},
                                    {"NVIDIA RTX A6000", 86, 84, 1800, 154.8, 38.7},
                                    {"NVIDIA GeForce RTX 3090", 86, 82, 1695, 71, 35.6},
                                    {"NVIDIA L4", 89, 58, 2040, 121, 30.3},
                                    {"NVIDIA L40S", 89, 142, 2520, 362, 91.6},
                                    {"NVIDIA GeForce RTX 4090", 89, 128, 2520, 165.2, 82.6},
                                    {"NVIDIA H100 80GB HBM3", 90, 132, 1980, 989.4, 66.9},
                                    {"NVIDIA H100 PCIe", 90, 114, 1755, 756, 51.2},
                                    {"NVIDIA H100 NVL", 90, 132, 1785, 835.5, 60},
                                    {"NVIDIA H200", 90, 132, 1980, 989.4, 66.9},
                                    {"NVIDIA H200 NVL", 90, 132, 1785, 835.5, 60},
                                    {"NVIDIA GH200 480GB", 90, 132, 1980, 989.4, 66.9},
                                    {"NVIDIA B200", 100, 148, 1965, 2250, 75},
                                    {"NVIDIA GeForce RTX 5090", 120, 170, 2407, 209.5, 104.8}}) {
    INFO(gpu.name);
    const auto peaks = peak_flops(gpu.name, gpu.compute_capability, gpu.multiprocessors, gpu.megahertz * 1e6);
    CHECK_THAT(peaks.at(DType::float16), WithinRel(gpu.float16_tflops * 1e12, 0.003));
    CHECK_THAT(peaks.at(DType::float32), WithinRel(gpu.float32_tflops * 1e12, 0.01));
    CHECK(peaks.contains(DType::bfloat16) == (gpu.compute_capability >= 80));
  }
}

TEST_CASE("a part of a GPU, or one with a lower clock, has its share of the peak") {
  CHECK_THAT(peak_flops("NVIDIA H100 80GB HBM3 MIG 3g.40gb", 90, 60, 1.98e9).at(DType::bfloat16),
             WithinRel(989.4e12 * 60 / 132, 0.003));
  CHECK_THAT(peak_flops("NVIDIA H100 80GB HBM3", 90, 132, 1.83e9 / 2).at(DType::bfloat16),
             WithinRel(989.4e12 / 2, 0.003));
}
