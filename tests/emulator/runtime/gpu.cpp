#include "emulator/runtime/gpu.hpp"

#include <cstdio>
#include <utility>

namespace sdpa::emulator {
namespace {

std::optional<Model> chosen_model() {
  const char* const setting = std::getenv("SDPA_EMULATED_GPU");
  const std::string wanted = setting == nullptr ? "80" : setting;
  for (const Model model : {Model{75, 40, 64 * 1024}, Model{80, 108, 163 * 1024}, Model{86, 84, 99 * 1024},
                            Model{89, 128, 99 * 1024}, Model{90, 132, 227 * 1024}}) {
    if (wanted == std::to_string(model.compute_capability)) return model;
  }
  return std::nullopt;
}

}  // namespace

Gpu& gpu() {
  // Never destroyed, because the program's own static objects may free memory as it exits.
  static Gpu& instance = *new Gpu{.model = chosen_model()};
  return instance;
}

cudaError_t& last_error() {
  static thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t runtime_call(const std::function<cudaError_t()>& body) {
  const std::scoped_lock lock(gpu().mutex);
  cudaError_t status = gpu().model ? gpu().fault : cudaErrorNoDevice;
  try {
    if (status == cudaSuccess) status = body();
  } catch (const Fault& fault) {
    status = refuse(cudaErrorInvalidValue, fault.what());
  }
  if (status != cudaSuccess) last_error() = status;
  return status;
}

cudaError_t enqueue(cudaStream_t stream, const Work& work) {
  if (const auto capture = gpu().captures.find(stream); capture != gpu().captures.end()) {
    if (!capture->second) return cudaErrorStreamCaptureInvalidated;
    capture->second->push_back(work);
    return cudaSuccess;
  }
  try {
    work();
  } catch (const Fault& fault) {
    gpu().fault_report = fault.what();
    gpu().fault = refuse(cudaErrorLaunchFailure, fault.what());
  }
  return cudaSuccess;
}

cudaError_t refuse(cudaError_t code, const std::string& why) {
  std::fprintf(stderr, "emulated GPU: %s\n", why.c_str());
  return code;
}

std::vector<Counters> take_launches() {
  const std::scoped_lock lock(gpu().mutex);
  return std::exchange(gpu().launches, {});
}

void reset() {
  const std::scoped_lock lock(gpu().mutex);
  gpu().fault = last_error() = cudaSuccess;
  gpu().allow_uninitialised_shared_reads = false;
  gpu().launches.clear();
}

void allow_uninitialised_shared_reads() {
  const std::scoped_lock lock(gpu().mutex);
  gpu().allow_uninitialised_shared_reads = true;
}

}  // namespace sdpa::emulator
