#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <random>

#include "emulator/checks/instructions.hpp"
#include "emulator/device_array.hpp"

namespace instructions {
namespace {

using sdpa::emulator::DeviceArray;

struct Inputs {
  std::int64_t i, j;
  double x, y;
  float a, b;
};

__host__ __device__ __noinline__ Inputs swapped(Inputs in) { return {in.j, in.i, in.y, in.x, in.b, in.a}; }

__host__ __device__ double through_local_memory(Inputs in) {
  double table[7];
  for (int n = 0; n < 7; ++n) table[(n + (in.j & 3)) % 7] = in.x + n;
  return table[(in.i & 0xffff) % 7];
}

/// So that a double shows a change in any of an integer's bits.
__host__ __device__ double folded(std::uint64_t value) {
  return static_cast<double>((value >> 12) ^ (value & 0xfff));
}

// clang-format off
#define EXPRESSIONS(X) \
  X(0, folded(static_cast<std::uint64_t>(i) * j + i)) \
  X(0, folded(i / (j >> 20 | 1)) - folded(i % (j >> 20 | 1))) \
  X(0, folded(static_cast<std::uint64_t>(i) / 1000003) - folded(i % 77)) \
  X(0, folded(i >> (j & 63)) - folded(static_cast<std::uint64_t>(i) << (j & 63))) \
  X(0, folded(static_cast<int>(i) / 7 - std::int64_t{static_cast<unsigned>(j) % 13})) \
  X(0, static_cast<short>(i) * static_cast<signed char>(j) >> 3) \
  X(0, static_cast<unsigned>(i) << 13 | static_cast<unsigned>(i) >> 19) \
  X(0, folded(i < j ? i : j) - (static_cast<unsigned>(i) > static_cast<unsigned>(j))) \
  X(0, folded(static_cast<__int128>(i) * j >> 47)) \
  X(0, static_cast<int>(static_cast<unsigned>(i) << 7) >> 20) \
  X(0, static_cast<float>(i)) \
  X(0, static_cast<double>(static_cast<std::uint64_t>(j))) \
  X(0, fabs(x) < 1e9 ? static_cast<int>(x) + floor(x) + rint(x) : 0) \
  X(0, fmaf(a, b, -a)) \
  X(0, a / b) \
  X(0, fma(x, y, 1 / y)) \
  X(0, sqrt(x)) \
  X(0, fmaxf(a, b + 1) - fmin(x, y + 1)) \
  X(0, (a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * !(x > y)) \
  X(0, __half2float(__float2half_rn(a))) \
  X(0, __half2float(__double2half(x))) \
  X(0, __bfloat162float(__float2bfloat16_rn(a))) \
  X(0, __high2float(__floats2half2_rn(a, b))) \
  X(0, __low2float(__floats2bfloat162_rn(a, b))) \
  X(0, __half2float(__hmul(__float2half_rn(a), __float2half_rn(b)))) \
  X(0, swapped(in).x + swapped(in).b) \
  X(0, through_local_memory(in)) \
  X(1e-15, exp(x)) \
  X(1e-15, log(x)) \
  X(1e-15, tanh(x)) \
  X(1e-15, pow(fabs(x), y)) \
  X(1e-15, sin(x * 1e9)) \
  X(1e-6, expf(a)) \
  X(1e-6, log2f(a)) \
  X(1e-6, tanhf(a))
// clang-format on

__host__ __device__ void evaluate(Inputs in, double* results, std::size_t stride) {
  const auto [i, j, x, y, a, b] = in;
#define STORE(tolerance, expression)          \
  *results = static_cast<double>(expression); \
  results += stride;
  EXPRESSIONS(STORE)
}

__global__ void evaluate_all(const Inputs* inputs, double* results) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  evaluate(inputs[index], results + index, std::size_t{gridDim.x} * blockDim.x);
}

std::vector<Inputs> draw_inputs() {
  std::vector<double> values{
      0,          -0.0, 1,     -1,       2.5,       -3.5, 65520, 1 + 0x1p-11, 1 + 0x1p-11 + 0x1p-40,
      1 + 0x1p-8, 3e-6, 1e-40, HUGE_VAL, -HUGE_VAL, NAN};
  std::mt19937_64 random(1);
  while (values.size() < 40) values.push_back(std::normal_distribution(0.0, 5.0)(random));
  std::vector<Inputs> inputs;
  for (const double x : values) {
    for (const double y : values) {
      inputs.push_back({static_cast<std::int64_t>(random()), static_cast<std::int64_t>(random()), x, y,
                        static_cast<float>(x), static_cast<float>(y)});
    }
  }
  return inputs;
}

__global__ void exchange_kernel(Exchange* results) {
  __shared__ int total;
  const int thread = static_cast<int>(threadIdx.x);
  if (thread == 0) total = 0;
  Exchange own{};
  for (int n = thread + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++own.steps;
  own.butterfly = __shfl_xor_sync(~0U, thread, 5);
  own.up = __shfl_up_sync(~0U, thread, 3, 8);
  own.down = __shfl_down_sync(~0U, thread, 3, 16);
  own.indexed = __shfl_sync(~0U, thread, 6, 4);
  own.ballot = __ballot_sync(~0U, static_cast<int>(thread % 4 == 1));
  own.count = __syncthreads_count(static_cast<int>(thread % 3 == 0));
  atomicAdd(&total, thread);
  __syncthreads();
  own.total = total;
  results[thread] = own;
}

/// Every row of A holds `left` and every column of B `right`, so all results are the same.
__global__ void multiply_kernel(const float* left, const float* right, float start, float* result) {
  const auto pair = [](const float* values, unsigned first) {
    const float* const own = values + first + std::size_t{threadIdx.x % 4} * 2;
    return __half_as_ushort(__float2half_rn(own[0])) | unsigned{__half_as_ushort(__float2half_rn(own[1]))}
                                                           << 16;
  };
  float sums[4] = {start, start, start, start};
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %4, %5, %5}, {%6, %7}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(pair(left, 0)), "r"(pair(left, 8)), "r"(pair(right, 0)), "r"(pair(right, 8)));
  if (threadIdx.x == 0) *result = sums[0];
}

__global__ void add_kernel(float* sums, float first, float second) {
  __shared__ float shared;
  sums[0] = shared = first;
  atomicAdd(sums, second);
  atomicAdd(&shared, second);
  sums[1] = shared;
}

__global__ void copy_kernel(int* value, int ignores) {
  __shared__ int shared;
  asm volatile(
      "{ .reg .pred ignore; setp.ne.b32 ignore, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, ignore; "
      "cp.async.wait_all; }"
      :
      : "r"(static_cast<unsigned>(__cvta_generic_to_shared(&shared))), "l"(value), "r"(ignores)
      : "memory");
  *value = shared;
}

}  // namespace

std::vector<float> add_atomically(float first, float second) {
  const DeviceArray<float> sums(2);
  add_kernel<<<1, 1>>>(sums.data(), first, second);
  return sums.download();
}

int copy_unless(int value, bool ignores) {
  const DeviceArray<int> copied(std::vector{value});
  copy_kernel<<<1, 1>>>(copied.data(), static_cast<int>(ignores));
  return copied.download()[0];
}

float multiply(const std::vector<float>& left, const std::vector<float>& right, float start) {
  const DeviceArray<float> a(left), b(right), result(1);
  multiply_kernel<<<1, 32>>>(a.data(), b.data(), start, result.data());
  return result.download()[0];
}

std::vector<Comparison> compare_with_host() {
#define DESCRIBE(tolerance, expression) {#expression, tolerance},
  std::vector<Comparison> comparisons{EXPRESSIONS(DESCRIBE)};
  const std::vector<Inputs> inputs = draw_inputs();
  const DeviceArray<Inputs> on_device(inputs);
  const DeviceArray<double> results(inputs.size() * comparisons.size());
  evaluate_all<<<inputs.size() / 40, 40>>>(on_device.data(), results.data());
  const std::vector<double> emulated = results.download();
  std::vector<double> host(emulated.size());
  for (std::size_t n = 0; n < inputs.size(); ++n) evaluate(inputs[n], &host[n], inputs.size());
  for (std::size_t n = 0; n < host.size(); ++n) {
    comparisons[n / inputs.size()].emulated.push_back(emulated[n]);
    comparisons[n / inputs.size()].host.push_back(host[n]);
  }
  return comparisons;
}

std::vector<Exchange> exchange() {
  const DeviceArray<Exchange> results(64);
  exchange_kernel<<<1, 64>>>(results.data());
  return results.download();
}

}  // namespace instructions
