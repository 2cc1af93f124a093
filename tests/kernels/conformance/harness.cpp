#include "harness.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "backends/own_backends.hpp"
#include "core/dtype.hpp"
#include "device/devices.hpp"
#include "inputs/generate.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"

namespace sdpa::test {
namespace {

bool cuda_flash_refuses(const Problem& problem, int widest_backward) {
  return !is_half(problem.dtype) || (problem.kv_dtype && size_of(*problem.kv_dtype) != 1) ||
         problem.head_dim % 8 != 0 || problem.value_dim % 8 != 0 || !problem.aligned ||
         (problem.has_backward() && std::max(problem.head_dim, problem.value_dim) > widest_backward);
}

bool hopper_refuses(const Problem& problem) {
  const bool is_fp8 = problem.dtype == DType::float8_e4m3;
  return device().compute_capability() != 90 || !(is_half(problem.dtype) || is_fp8) || problem.kv_dtype ||
         (problem.head_dim | problem.value_dim) % (is_fp8 ? 16 : 8) != 0 ||
         std::max(problem.head_dim, problem.value_dim) > 256 || !problem.aligned || problem.mask ||
         problem.has_structured_mask() || problem.softcap || problem.alibi || problem.dropout != 0 ||
         problem.page_size;
}

/// The emulator is slow, so there the variants of flash have runs of their own.
std::vector<std::string> backends_under_test() {
  if (const char* const asked = std::getenv("SDPA_TEST_BACKEND")) return split(asked, ',');
  if (device().id().kind == DeviceKind::cpu || device().info().emulated)
    return {"flash", "efficient", "math"};
  return {"flash", "efficient", "math", "flash:atomic", "flash:hopper"};
}

bool may_refuse(const std::string& backend, const Problem& problem) {
  const bool on_cuda = device().id().kind == DeviceKind::cuda;
  if (on_cuda && backend.starts_with("flash") &&
      (problem.top_k > 0 || problem.v_dtype || problem.kv_rotation))
    return true;
  if (backend == "flash:hopper") return hopper_refuses(problem);
  const auto is_ggmls = [](DType cache) { return has_blocks(cache) && cache != DType::nvfp4; };
  if (on_cuda && (is_ggmls(problem.cache_dtype()) || is_ggmls(problem.value_dtype()))) return true;
  if (backend == "math") return false;
  if (on_cuda && device().compute_capability() < 80) return true;
  if (problem.dtype == DType::float64) return true;
  if (backend == "efficient") return false;
  if ((on_cuda && problem.mask) || std::max(problem.head_dim, problem.value_dim) > 576) return true;
  return on_cuda && cuda_flash_refuses(problem, backend == "flash:atomic" ? 128 : 256);
}

}  // namespace

Device& device() {
  const char* const name = std::getenv("SDPA_TEST_DEVICE");
  const bool on_cuda = name != nullptr && name == std::string("cuda");
  // Three threads, so that work does not divide evenly. Beside a GPU they only judge.
  static ThreadPool pool(on_cuda ? usable_cores() : 3);
  static std::unique_ptr<Device> opened;
  try {
    if (!opened) opened = open_device({on_cuda ? DeviceKind::cuda : DeviceKind::cpu}, pool);
  } catch (const InputError& error) {
    if (std::getenv("SDPA_TEST_DEVICE_MAY_LACK") == nullptr) throw;
    SKIP(error.what());
  }
  return *opened;
}

void for_each_backend(const Problem& problem, const std::function<void(const Implementation&)>& body,
                      bool best_only) {
  const bool on_cpu = device().id().kind == DeviceKind::cpu;
  std::vector<std::string> instruction_sets =
      on_cpu ? kernels::cpu::instruction_sets() : std::vector<std::string>{"CUDA"};
  if (best_only) instruction_sets.resize(1);
  // The best once more, on the path of processors that have a bfloat16 dot product.
  const std::size_t native_count = instruction_sets.size();
  if (on_cpu && problem.source_dtype() == DType::bfloat16) instruction_sets.push_back(instruction_sets[0]);
  for (std::size_t i = 0; i < instruction_sets.size(); ++i) {
    const std::string instruction_set =
        instruction_sets[i] + (i < native_count ? "" : " with bfloat16 pairs");
    if (on_cpu) kernels::cpu::use_instruction_set(instruction_sets[i]);
    kernels::cpu::force_bfloat16_pairs(i >= native_count);
    for (const std::string& backend : backends_under_test()) {
      const Implementation& implementation = *find_own_backend(backend);
      const std::string refusals = join(implementation.supports(problem, device()), "; ");
      INFO(implementation.name() << " on " << instruction_set << " " << refusals);
      REQUIRE(refusals.empty() != may_refuse(backend, problem));
      if (refusals.empty()) body(implementation);
    }
  }
}

bool is_deterministic(const Implementation& backend, const Problem& problem) {
  return !problem.has_backward() || !backend.name().starts_with("flash:");
}

void check_on_cuda(const std::string& name, const Case& item) {
  if (device().id().kind != DeviceKind::cuda) SKIP("these shapes are chosen for the CUDA kernels");
  if (name != "math" && device().compute_capability() < 80) return;
  INFO(name << ": " << case_id(item));
  const Implementation& backend = *find_own_backend(name);
  Trial trial({item, {}});
  const std::uint64_t first = trial.run(backend);
  trial.require_right();
  if (!device().info().emulated && is_deterministic(backend, item.problem))
    CHECK(trial.run(backend) == first);
}

Trial::Trial(const Probe& probe, std::uint64_t seed)
    : problem_(probe.item.problem), tensors_(problem_, device()) {
  problem_.dropout_seed = seed;
  fill_inputs(probe.item, seed, tensors_.on_host(), device().host_threads(), probe.edit);
  tensors_.send_inputs();
}

std::uint64_t Trial::run(const Implementation& backend) {
  const Tensors& views = tensors_.on_device();
  for (const TensorView& output : {views.out, views.lse, views.dq, views.dk, views.dv}) {
    if (output) device().fill(output.data, 0xff, byte_size(output));
  }
  const std::unique_ptr<Plan> plan = backend.prepare(problem_, device());
  if (problem_.pass == Pass::backward) plan->prepare_backward(views);
  plan->run(views);
  device().synchronize();
  REQUIRE(join(tensors_.find_damage(), "; ").empty());
  return tensors_.fetch_outputs();
}

Judgement Trial::require_right() {
  Judgement judgement =
      judge(problem_, tensors_.on_host(), device().id().kind, CheckDepth::all, 0, device().host_threads());
  INFO(join(judgement.faults, "\n"));
  CHECK(judgement.faults.empty());
  return judgement;
}

double Trial::at(TensorMember member, std::int64_t head, std::int64_t row, std::int64_t column) const {
  const Tensors& host = tensors_.on_host();
  return scale_of(host, member) * load_element((host.*member).data, (host.*member).dtype,
                                               offset_of(host, member, {0, head, row}) + column);
}

double Trial::lse_at(std::int64_t head, std::int64_t row) const {
  const Tensors& host = tensors_.on_host();
  return load_element(host.lse.data, DType::float32, lse_offset_of(host, {0, head, row}));
}

}  // namespace sdpa::test
