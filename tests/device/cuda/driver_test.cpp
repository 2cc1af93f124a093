// The device's use of the driver, and what the stand-in driver gives a plugin.
#include <catch2/catch_test_macros.hpp>

#include "architecture_probe.hpp"
#include "device/cuda/cuda_device.hpp"
#include "emulator/device_array.hpp"
#include "emulator/driver/api.hpp"
#include "emulator/emulator.hpp"

using namespace sdpa;
using namespace sdpa::cu;
using enum Result;

namespace {

struct Opened {
  Opened() { emulator::reset(); }
  ~Opened() { emulator::reset(); }

  ThreadPool threads{1};
  std::unique_ptr<Device> device = open_cuda_device(0, threads, std::nullopt);
};

Context current() {
  Context context = nullptr;
  REQUIRE(cuCtxGetCurrent(&context) == success);
  return context;
}

/// Declared as Triton declares its kernels. It passes a word through the far end of 64 KiB of shared memory.
std::string ptx(const std::string& version, const std::string& target) {
  return ".version " + version + "\n.target " + target + R"(
.address_size 64
.extern .shared .align 16 .b8 global_smem[];
.visible .entry relay(.param .u64 .ptr .global .align 1 out, .param .u32 word) .reqntid 1 {
  .reg .b32 %r<2>;
  .reg .b64 %rd<1>;
  ld.param.u64 %rd0, [out];
  ld.param.u32 %r0, [word];
  st.shared.u32 [global_smem+65532], %r0;
  ld.shared.u32 %r1, [global_smem+65532];
  st.global.u32 [%rd0], %r1;
  ret;
})";
}

}  // namespace

TEST_CASE_METHOD(Opened,
                 "the device works in the primary context, and a library's caller gets its own back") {
  Context primary = nullptr;
  REQUIRE(cuDevicePrimaryCtxRetain(&primary, 0) == success);
  CHECK(current() == primary);
  cuCtxSetCurrent(nullptr);
  CHECK(cuCtxSynchronize() == invalid_context);
  open_cuda_device(0, threads, nullptr)->synchronize();
  CHECK(current() == nullptr);
  cuCtxSetCurrent(primary);
}

TEST_CASE_METHOD(Opened, "a module's kernel runs once it has opted in to its shared memory") {
  Module module = nullptr;
  CHECK(cuModuleLoadData(&module, ptx("8.0", "sm_90").c_str()) == no_binary_for_gpu);
  CHECK(cuModuleLoadData(&module, ptx("10.0", "sm_80").c_str()) == unsupported_ptx_version);
  CHECK(cuModuleLoadData(&module, "\177ELF") == no_binary_for_gpu);
  REQUIRE(cuModuleLoadData(&module, ptx("9.0", "sm_80").c_str()) == success);
  Function kernel = nullptr;
  CHECK(cuModuleGetFunction(&kernel, module, "missing") == not_found);
  REQUIRE(cuModuleGetFunction(&kernel, module, "relay") == success);
  int threads_per_block = 0;
  CHECK(cuFuncGetAttribute(&threads_per_block, FunctionAttribute::threads_per_block, kernel) == success);
  CHECK(threads_per_block == 1);

  const emulator::DeviceArray<int> result(1);
  int *out = result.data(), word = 42;
  void* arguments[] = {static_cast<void*>(&out), &word};
  const auto launch = [&] {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65536, nullptr, arguments, nullptr);
  };
  CHECK(launch() == invalid_value);
  CHECK(cuFuncSetAttribute(kernel, FunctionAttribute::dynamic_shared_limit, 65536) == success);
  CHECK(launch() == success);
  CHECK(result.download()[0] == 42);
  CHECK(cuModuleUnload(module) == success);
}

TEST_CASE_METHOD(Opened, "the newest PTX that fits the GPU runs", "[architecture]") {
  const std::map<int, int> expected{{75, 75}, {80, 80}, {86, 80}, {89, 80}, {90, 90}};
  const emulator::DeviceArray<int> result(1);
  test::write_architecture(result.data());
  CHECK(result.download()[0] == expected.at(device->compute_capability()));
}
