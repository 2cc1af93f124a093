// The one emulated GPU. Work runs when it is queued, so every stream is always idle.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>

#include "emulator/machine/fault.hpp"
#include "emulator/machine/grid.hpp"

namespace sdpa::emulator {

/// The limits that differ between GPUs. SDPA_EMULATED_GPU picks one by its compute capability.
struct Model {
  int compute_capability;
  int multiprocessors;
  int shared_bytes_with_opt_in;
};

inline constexpr int default_shared_bytes = 48 * 1024;

using Work = std::function<void()>;

struct Gpu {
  std::recursive_mutex mutex;
  std::optional<Model> model;  ///< Absent if the one asked for is unknown.
  GlobalMemory memory;
  std::vector<Counters> launches;
  bool allow_uninitialised_shared_reads = false;
  /// Once set, every call returns it. The report stands in for CUDA's description of that error.
  cudaError_t fault = cudaSuccess;
  std::string fault_report;
  /// The streams that are being captured, and the work so far; none once the capture is spoilt.
  std::map<cudaStream_t, std::optional<std::vector<Work>>> captures;
};

Gpu& gpu();

/// The frame of every runtime call: the lock, the sticky error and the thread's last error.
cudaError_t runtime_call(const std::function<cudaError_t()>& body);
cudaError_t& last_error();

/// Runs the work, or records it if the stream is being captured. As on a GPU, a Fault fails later calls only.
cudaError_t enqueue(cudaStream_t stream, const Work& work);

/// Explains on standard error why a call is refused, which CUDA's codes cannot.
cudaError_t refuse(cudaError_t code, const std::string& why);

}  // namespace sdpa::emulator
