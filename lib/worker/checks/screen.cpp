#include "worker/checks/screen.hpp"

#include <algorithm>
#include <fstream>

#include "backends/own_backends.hpp"
#include "core/dtype.hpp"
#include "core/work.hpp"
#include "device/cpu_device.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"
#include "worker/shared_reference.hpp"

namespace sdpa {
namespace {

/// For each thread, where the CPU stands in for a GPU: some ten seconds.
constexpr double most_host_flops = 5e11;

/// Packed, and without what only the kernel under test is asked for.
Problem plain_form_of(Problem problem) {
  problem.view = View::packed;
  problem.bias_grad = false;
  return problem;
}

/// A forward pass reads the cache as it is stored, which saves a copy of most of the memory.
Problem in_float32(const Problem& given) {
  Problem problem = plain_form_of(given);
  const DType cache = given.cache_dtype();
  problem.dtype = DType::float32;
  problem.kv_dtype.reset();
  if (!given.has_backward() && cache != DType::float32 && cache != DType::float64) problem.kv_dtype = cache;
  if (problem.v_dtype == DType::float64) problem.v_dtype = DType::float32;
  return problem;
}

void widen(const TensorView& source, double scale, float* target, ThreadPool& pool) {
  constexpr std::int64_t piece = 4096;
  const std::int64_t count = element_count(source.shape);
  pool.run((count + piece - 1) / piece, [&](std::int64_t task, int /*thread*/) {
    std::array<double, piece> values;
    const std::int64_t size = std::min(piece, count - task * piece);
    load_elements(source.data, source.dtype, task * piece, {values.data(), static_cast<std::size_t>(size)});
    for (std::int64_t i = 0; i < size; ++i) target[task * piece + i] = static_cast<float>(values[i] * scale);
  });
}

/// One call of one of our kernels on the values of `given`.
class ScreeningCall {
 public:
  ScreeningCall(Problem problem, const Tensors& given, Device& device, Device& host)
      : problem_(std::move(problem)), given_(given), device_(device), host_(host) {
    if (problem_.has_backward()) problem_.pass = Pass::forward_backward;
  }

  bool is_possible(const Implementation& kernel, std::int64_t memory_limit) const {
    if (!kernel.supports(problem_, device_).empty()) return false;
    double on_host = 0;
    for (const TensorSpec& spec : tensor_specs(problem_))
      on_host += is_borrowed(spec) || spec.lies_in_k ? 0 : static_cast<double>(byte_size(spec.view));
    const double on_device = (is_on_host() ? on_host : tensor_bytes(problem_)) +
                             static_cast<double>(kernel.expected_workspace(problem_, device_));
    // The case's other backends have yet to load.
    return on_host <= static_cast<double>(free_host_memory()) / 2 &&
           on_device <=
               std::min(static_cast<double>(memory_limit), static_cast<double>(device_.free_memory()) / 2);
  }

  reference::Sketch run(const Implementation& kernel) {
    const std::vector<TensorSpec> specs = tensor_specs(problem_);
    for (const TensorSpec& spec : specs) place(spec);
    kernel.prepare(problem_, device_)->run(on_device_);
    device_.synchronize();
    for (const TensorSpec& spec : specs) {
      if (spec.is_output && !is_on_host())
        device_.download((on_host_.*spec.member).data, (on_device_.*spec.member).data, byte_size(spec.view));
    }
    return {problem_, on_host_, host_.host_threads()};
  }

 private:
  bool is_on_host() const { return device_.id().kind == DeviceKind::cpu; }
  bool is_borrowed(const TensorSpec& spec) const {
    return !spec.is_output && (given_.*spec.member).dtype == spec.view.dtype;
  }

  void place(const TensorSpec& spec) {
    TensorView& here = on_host_.*spec.member = spec.view;
    TensorView& there = on_device_.*spec.member = spec.view;
    there.device = device_.id();
    if (spec.lies_in_k) {
      there.data = on_device_.k.data;
      return;
    }
    const std::int64_t bytes = std::max<std::int64_t>(byte_size(spec.view), 1);
    here.data =
        is_borrowed(spec) ? (given_.*spec.member).data : buffers_.emplace_back(host_.allocate(bytes)).get();
    if (!spec.is_output && !is_borrowed(spec))
      widen(given_.*spec.member, scale_of(given_, spec.member), static_cast<float*>(here.data),
            host_.host_threads());
    there.data = is_on_host() ? here.data : buffers_.emplace_back(device_.allocate(bytes)).get();
    if (!spec.is_output && !is_on_host()) device_.upload(there.data, here.data, byte_size(spec.view));
  }

  Problem problem_;
  const Tensors& given_;
  Device& device_;
  Device& host_;
  std::vector<Buffer> buffers_;
  Tensors on_host_, on_device_;
};

/// If this fails, the next worker only has to compute a screen again.
void write_screen(const std::filesystem::path& file, const std::string& kernel,
                  const reference::Sketch& sketch) {
  std::error_code unknown;
  if (file.empty() || std::filesystem::exists(file, unknown)) return;
  const auto bytes = std::as_bytes(sketch.values());
  (std::ofstream(file, std::ios::binary) << kernel << '\0')
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

}  // namespace

Screens::Screens(KernelCalls& calls, const TrialSettings& settings, std::string kernel)
    : calls_(calls), memory_limit_(settings.memory_limit), kernel_(std::move(kernel)) {
  if (settings.reference_folder.empty()) return;
  computed_ = passed_ = reference_file(settings.reference_folder, calls.item(), {.seed = settings.seed},
                                       calls.tensors().input_fingerprint());
  computed_ += ".screen";
  passed_ += ".passed";
}

std::optional<reference::Sketch> Screens::read(const std::filesystem::path& file) const {
  std::ifstream stream(file, std::ios::binary);
  std::string kernel;
  if (!std::getline(stream, kernel, '\0') || kernel == kernel_) return std::nullopt;
  reference::Sketch sketch(calls_.problem());
  const auto bytes = std::as_writable_bytes(sketch.values());
  if (!stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) return std::nullopt;
  return sketch;
}

std::optional<reference::Sketch> Screens::compute() const {
  const Problem& problem = calls_.problem();
  Device& device = calls_.device();
  const std::unique_ptr<Device> host = open_cpu_device(calls_.threads());
  struct Way {
    Backend kernel;
    Problem problem;
    Device& device;
  };
  const Problem wide = in_float32(problem);
  // The third is for `efficient` on CUDA, where `flash` has no float32.
  std::vector<Way> ways{{Backend::flash, wide, device},
                        {Backend::efficient, wide, device},
                        {Backend::flash, plain_form_of(problem), device},
                        {Backend::math, wide, device}};
  if (device.id().kind != DeviceKind::cpu &&
      flop_count(problem) <= most_host_flops * calls_.threads().size()) {
    ways.push_back({Backend::flash, wide, *host});
    ways.push_back({Backend::efficient, wide, *host});
  }
  for (const Way& way : ways) {
    const Implementation& kernel = implementation_of(way.kernel);
    const std::string name = (&way.device == &device ? "" : "host ") + kernel.name();
    ScreeningCall call(way.problem, calls_.host(), way.device, *host);
    if (name == kernel_ || !call.is_possible(kernel, memory_limit_)) continue;
    try {
      reference::Sketch screen = call.run(kernel);
      write_screen(computed_, name, screen);
      return screen;
    } catch (const OutOfMemory&) {
      continue;
    } catch (const Unsupported&) {
      continue;  // A build without code for this GPU refuses only at the launch.
    }
  }
  return std::nullopt;
}

std::optional<reference::Sketch> Screens::find() const {
  for (const std::filesystem::path& file : {computed_, passed_}) {
    if (auto screen = read(file)) return screen;
  }
  return compute();
}

void Screens::offer(const reference::Sketch& results) const { write_screen(passed_, kernel_, results); }

}  // namespace sdpa
