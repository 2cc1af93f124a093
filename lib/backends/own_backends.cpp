#include "backends/own_backends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "backends/cpu_bias_gradients.hpp"
#include "backends/cpu_launcher.hpp"
#include "backends/cuda/cuda_launcher.hpp"
#include "backends/cuda/runtime.hpp"
#include "backends/kernel_params.hpp"
#include "backends/packed_inputs.hpp"
#include "backends/selection.hpp"
#include "core/declaration.hpp"
#include "core/dtype.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::int64_t largest_flash_head = 576;
/// Scores are float32 for every dtype but float64. This leaves room for the product that it multiplies.
constexpr double largest_float_scale = 1e30;

constexpr std::string_view atomic_name = "flash:atomic";
constexpr std::string_view hopper_name = "flash:hopper";
constexpr std::string_view hopper_with_tiles = "flash:hopper[tiles=";

const Declaration& declaration_of(const Variant& variant, DeviceKind device) {
  using enum DType;
  static const Declaration hopper(
      {float16, bfloat16, float8_e4m3},
      "ragged causal scale layout pass window_left window_right sinks shared_kv return_lse");
  if (variant.kind == Variant::Kind::hopper) return hopper;
  static const std::string options = fmt::format("{} {} view", basic_options, serving_options);
  static const std::string every_option = fmt::format("{} {} {}", options, selection_options, cache_options);
  static const std::vector caches(cache_dtypes.begin(), cache_dtypes.end());
  // flash, efficient and math.
  static const std::array on_cpu{
      Declaration({float32, float16, bfloat16, float8_e4m3}, every_option, "", caches),
      Declaration({float32, float16, bfloat16, float8_e4m3}, every_option, "", caches),
      Declaration({float32, float16, bfloat16, float64, float8_e4m3}, every_option + " bias_grad", "",
                  caches)};
  static const std::vector byte_caches{float8_e4m3, float8_e5m2, int8};
  static const std::vector plain_caches{float16, bfloat16, float8_e4m3, float8_e5m2, int8, nvfp4};
  static const std::array on_cuda{
      Declaration({float16, bfloat16}, options, " on CUDA", byte_caches),
      Declaration({float32, float16, bfloat16, float8_e4m3}, every_option, " on CUDA", plain_caches),
      Declaration({float32, float16, bfloat16, float64, float8_e4m3}, every_option, " on CUDA",
                  plain_caches)};
  return (device == DeviceKind::cuda ? on_cuda : on_cpu).at(static_cast<std::size_t>(variant.backend));
}

std::unique_ptr<Launcher> make_launcher(const Variant& variant, const Device& device) {
  return device.id().kind == DeviceKind::cuda ? make_cuda_launcher(variant)
                                              : make_cpu_launcher(variant.backend);
}

struct Memory {
  std::int64_t scratch = 0;
  std::int64_t row_statistics = 0;
  std::int64_t copies = 0;
  std::int64_t bias_gradients = 0;

  Memory(const Launcher& launcher, const Problem& problem, const Device& device)
      : copies(PackedInputs::bytes_for(problem)),
        bias_gradients(problem.bias_grad ? CpuBiasGradients::bytes_for(problem) : 0) {
    const kernels::Shape shape = kernel_shape(problem);
    scratch = launcher.forward_workspace(shape, device);
    if (!problem.has_backward()) return;
    scratch = std::max(scratch, launcher.backward_workspace(shape, device));
    row_statistics = problem.heads * shape.total_queries * 2 * (problem.dtype == DType::float64 ? 8 : 4);
  }

  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const std::int64_t part : {scratch, row_statistics, copies, bias_gradients})
      sum = std::min(sum, INT64_MAX - part) + part;
    return sum;
  }
};

class OwnPlan final : public Plan {
 public:
  OwnPlan(const Variant& variant, const Problem& problem, Device& device)
      : launcher_(make_launcher(variant, device)),
        device_(device),
        shape_(kernel_shape(problem)),
        pass_(problem.pass),
        memory_(*launcher_, problem, device),
        packed_(problem, device) {
    if (problem.bias_grad) bias_gradients_.emplace(problem, device);
    if (memory_.scratch > 0) scratch_ = device.allocate(memory_.scratch);
    if (memory_.row_statistics > 0) row_statistics_ = device.allocate(memory_.row_statistics);
  }

  void prepare_backward(const Tensors& tensors) override {
    launcher_->forward(kernel_params(shape_, packed_.copy(tensors), row_statistics_.get()).forward,
                       scratch_.get(), device_);
  }

  void run(const Tensors& tensors) override {
    const kernels::BackwardParams params =
        kernel_params(shape_, packed_.copy(tensors), row_statistics_.get());
    if (pass_ != Pass::backward) launcher_->forward(params.forward, scratch_.get(), device_);
    if (bias_gradients_) return bias_gradients_->run(params, scratch_.get(), tensors);
    if (pass_ != Pass::forward) launcher_->backward(params, scratch_.get(), device_);
  }

  std::optional<std::int64_t> workspace_bytes() const override { return memory_.total(); }

 private:
  std::unique_ptr<Launcher> launcher_;
  Device& device_;
  kernels::Shape shape_;
  Pass pass_;
  Memory memory_;
  PackedInputs packed_;
  std::optional<CpuBiasGradients> bias_gradients_;
  Buffer scratch_;
  Buffer row_statistics_;
};

class OwnBackend final : public Implementation {
 public:
  explicit OwnBackend(Variant variant) : variant_(std::move(variant)) {}

  std::string name() const override {
    if (!variant_.tiles.empty()) return fmt::format("{}{}]", hopper_with_tiles, variant_.tiles);
    if (variant_.kind == Variant::Kind::standard) return std::string(name_of(variant_.backend));
    return std::string(variant_.kind == Variant::Kind::atomic ? atomic_name : hopper_name);
  }

  std::string description(const Device& device) const override {
    return fmt::format("sdpa-bench {} {}, {}", SDPA_VERSION, name(),
                       make_launcher(variant_, device)->description(device));
  }

  std::vector<std::string> supports(const Problem& problem, const Device& device) const override {
    if (auto why = why_own_backend_cannot_run(name(), device)) return {std::move(*why)};
    std::vector<std::string> reasons = declaration_of(variant_, device.id().kind).refusals(problem);
    std::ranges::move(make_launcher(variant_, device)->refusals(problem, device),
                      std::back_inserter(reasons));
    if (problem.dtype != DType::float64 && std::abs(problem.effective_scale()) > largest_float_scale) {
      reasons.push_back(fmt::format("scale is {0}, and float32 scores would overflow; accepted: -{1} to {1}",
                                    problem.effective_scale(), largest_float_scale));
    }
    if (variant_.backend != Backend::flash) return reasons;
    if (problem.mask && device.id().kind == DeviceKind::cuda)
      reasons.emplace_back("there is a mask tensor; accepted on CUDA: none (causal and windows need none)");
    if (variant_.kind == Variant::Kind::hopper) return reasons;  // Its own limit is lower.
    const auto check_size = [&](std::string_view field, std::int64_t size) {
      if (size <= largest_flash_head) return;
      reasons.push_back(fmt::format("{} is {}; accepted: up to {}", field, size, largest_flash_head));
    };
    check_size("head_dim", problem.head_dim);
    check_size("value_dim", problem.value_dim);
    return reasons;
  }

  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    if (auto reasons = supports(problem, device); !reasons.empty()) throw Unsupported(std::move(reasons));
    return std::make_unique<OwnPlan>(variant_, problem, device);
  }

  std::int64_t expected_workspace(const Problem& problem, const Device& device) const override {
    return Memory(*make_launcher(variant_, device), problem, device).total();
  }

  bool shares_dropout_mask() const override { return true; }

  const Variant& variant() const { return variant_; }

 private:
  Variant variant_;
};

/// The library's own choice, as a backend.
class AutoBackend final : public Implementation {
 public:
  std::string name() const override { return "auto"; }

  std::string description(const Device& device) const override {
    return fmt::format("sdpa-bench {} auto, {}", SDPA_VERSION,
                       make_launcher({Backend::math}, device)->description(device));
  }

  std::vector<std::string> supports(const Problem& problem, const Device& device) const override {
    Selection selection = select_backend(problem, device, implementation_of);
    return selection.backend ? std::vector<std::string>{} : std::move(selection.refusals);
  }

  std::optional<std::string> selected(const Problem& problem, const Device& device) const override {
    return chosen(problem, device).name();
  }

  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    return chosen(problem, device).prepare(problem, device);
  }

  std::int64_t expected_workspace(const Problem& problem, const Device& device) const override {
    return chosen(problem, device).expected_workspace(problem, device);
  }

  bool shares_dropout_mask() const override { return true; }

 private:
  static const Implementation& chosen(const Problem& problem, const Device& device) {
    const Selection selection = select_backend(problem, device, implementation_of);
    if (!selection.backend) throw Unsupported(selection.refusals);
    return implementation_of(*selection.backend);
  }
};

}  // namespace

const std::vector<const Implementation*>& own_backends() {
  static const OwnBackend flash({Backend::flash});
  static const OwnBackend efficient({Backend::efficient});
  static const OwnBackend math({Backend::math});
  static const AutoBackend automatic;
  static const OwnBackend atomic({Backend::flash, Variant::Kind::atomic});
  static const OwnBackend hopper({Backend::flash, Variant::Kind::hopper});
  static const std::vector<const Implementation*> all{&flash,     &efficient, &math,
                                                      &automatic, &atomic,    &hopper};
  return all;
}

std::optional<std::string> why_own_backend_cannot_run(std::string_view name, const Device& device) {
  const bool needs_hopper = name.starts_with(hopper_name);
  if (device.id().kind != DeviceKind::cuda) {
    if (!needs_hopper && name != atomic_name) return std::nullopt;
    return "it runs only on CUDA, and the device is the CPU";
  }
  if (needs_hopper && device.compute_capability() != 90) {
    return fmt::format("the GPU is sm_{}; accepted: sm_90 (Hopper)", device.compute_capability());
  }
  return why_cuda_runtime_is_unusable();
}

const Implementation& implementation_of(Backend backend) {
  return *own_backends().at(static_cast<std::size_t>(backend));
}

std::unique_ptr<Launcher> launcher_of(const Implementation& own, const Device& device) {
  return make_launcher(dynamic_cast<const OwnBackend&>(own).variant(), device);
}

const Implementation* find_own_backend(std::string_view name) {
  const auto found = std::ranges::find(own_backends(), name, &Implementation::name);
  if (found != own_backends().end()) return *found;
  if (!name.starts_with(hopper_with_tiles) || !name.ends_with(']')) return nullptr;
  const std::string tiles(name.substr(hopper_with_tiles.size(), name.size() - hopper_with_tiles.size() - 1));
  if (std::ranges::count(tiles, 'x') != 2 || tiles.find_first_not_of("0123456789x") != std::string::npos)
    return nullptr;
  static std::mutex lock;
  static std::map<std::string, OwnBackend> by_tiles;
  const std::scoped_lock held(lock);
  return &by_tiles.try_emplace(tiles, Variant{Backend::flash, Variant::Kind::hopper, tiles}).first->second;
}

}  // namespace sdpa
