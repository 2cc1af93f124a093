// Our backends on a sweep under Google Benchmark. On the CPU its own loop and clock do the timing, so it also
// cross-checks `sdpa-bench run`.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <span>

#include "backends/own_backends.hpp"
#include "core/work.hpp"
#include "device/devices.hpp"
#include "inputs/case_tensors.hpp"
#include "inputs/case_work.hpp"
#include "inputs/generate.hpp"
#include "support/errors.hpp"
#include "support/host.hpp"
#include "sweep/read_sweep.hpp"

namespace sdpa {
namespace {

void print_help() {
  fmt::print(
      "sdpa-gbench [--config FILE|PRESET] [--backends A,B] [--device DEVICE] [--threads N] [--seed N] "
      "[--cache MODE]\n"
      "Runs a sweep on flash, efficient, math or auto as BACKEND/CASE, and the CPU kernels' loops as "
      "inner/NAME.\n"
      "The sweep's counts of warm-ups and iterations give way to Google Benchmark's flags:\n\n");
  benchmark::PrintDefaultHelp();
}

Sweep read_arguments(std::span<char*> words) {
  const std::vector<std::string> flags{"--config",  "--backends", "--device",
                                       "--threads", "--seed",     "--cache"};
  std::map<std::string, std::string> given;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string word = words[i];
    const std::string flag = word.substr(0, word.find('='));
    if (std::ranges::find(flags, flag) == flags.end()) {
      throw InputError(fmt::format("unknown argument {}. {}", in_quotes(flag), suggest(flag, flags)));
    }
    if (flag == word && i + 1 == words.size()) throw InputError(flag + " needs a value");
    given[flag] = flag == word ? words[++i] : word.substr(flag.size() + 1);
  }
  const auto config = given.extract("--config");
  Sweep sweep = config ? read_sweep(config.mapped()) : default_sweep();
  for (const auto& [flag, value] : given) find_setting(flag.substr(2))->set(sweep, value);
  if (sweep.backends.empty()) sweep.backends = default_backends;
  return sweep;
}

std::unique_ptr<Device> choose_device(const Sweep& sweep, ThreadPool& pool) {
  try {
    auto device = open_device(sweep.device.value_or(DeviceId{DeviceKind::cuda}), pool);
    if (sweep.device || !why_own_backend_cannot_run("math", *device)) return device;
  } catch (const InputError&) {
    if (sweep.device) throw;
  }
  return open_device({}, pool);
}

/// `timer` is null where Google Benchmark's own clock serves.
void measure(benchmark::State& state, const Implementation& backend, const Case& item, std::uint64_t seed,
             Device& device, Timer* timer) {
  const Problem& problem = item.problem;
  if (const auto reasons = backend.supports(problem, device); !reasons.empty()) {
    return state.SkipWithMessage(join(reasons, "; "));
  }
  if (tensor_bytes(problem) + static_cast<double>(backend.expected_workspace(problem, device)) >
      static_cast<double>(device.free_memory())) {
    return state.SkipWithMessage("it does not fit in memory");
  }
  CaseTensors tensors(problem, device);
  fill_inputs(item, seed, tensors.on_host(), device.host_threads());
  tensors.send_inputs();
  const std::unique_ptr<Plan> plan = backend.prepare(problem, device);
  if (problem.pass == Pass::backward) plan->prepare_backward(tensors.on_device());
  const Timer::Call call = [&] { plan->run(tensors.on_device()); };
  call();  // Maps the workspace's pages.
  device.synchronize();
  while (state.KeepRunning()) {
    if (timer == nullptr) {
      call();
    } else {
      state.SetIterationTime(timer->time(call) * 1e-3);
    }
  }
  state.counters["FLOP/s"] = {work_of(item, seed).flops, benchmark::Counter::kIsIterationInvariantRate};
}

void register_sweep(const Sweep& sweep, Device& device) {
  const bool on_cpu = device.id().kind == DeviceKind::cpu;
  if (on_cpu && sweep.timing.timer == TimerKind::cupti)
    throw InputError("the timer cupti needs a CUDA device, and the device is the CPU");
  const CacheMode cache = sweep.timing.cache.value_or(on_cpu ? CacheMode::warm : CacheMode::cold);
  const bool own_clock = on_cpu && cache == CacheMode::warm;
  for (const Case& item : sweep.cases) {
    for (const std::string& name : sweep.backends) {
      const Implementation* const backend = find_own_backend(lowercase(name));
      if (backend == nullptr) {
        throw InputError(fmt::format(
            "{} is not one of flash, efficient, math and auto; choose with --backends", in_quotes(name)));
      }
      const std::string label =
          fmt::format("{}/{}{}{}", name, printable(item.name), item.name.empty() ? "" : "/", case_id(item));
      auto* const registered =
          benchmark::RegisterBenchmark(label, [&, backend, cache, own_clock](benchmark::State& state) {
            const std::unique_ptr<Timer> timer =
                own_clock ? nullptr : device.make_timer({cache, sweep.timing.cuda_graph, sweep.timing.timer});
            measure(state, *backend, item, sweep.seed, device, timer.get());
          });
      (own_clock ? registered->UseRealTime() : registered->UseManualTime())->Unit(benchmark::kMillisecond);
    }
  }
}

}  // namespace
}  // namespace sdpa

int main(int count, char** words) {
  try {
    benchmark::Initialize(&count, words, sdpa::print_help);
    const sdpa::Sweep sweep = sdpa::read_arguments({words, static_cast<std::size_t>(count)});
    sdpa::ThreadPool pool(sweep.threads.value_or(sdpa::usable_cores()));
    const std::unique_ptr<sdpa::Device> device = sdpa::choose_device(sweep, pool);
    benchmark::AddCustomContext("device", device->info().name);
    benchmark::AddCustomContext("threads", std::to_string(pool.size()));
    sdpa::register_sweep(sweep, *device);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
