#include "emulator/driver/gpu.hpp"

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <utility>

#include "emulator/instructions/tensor_core.hpp"

namespace sdpa::emulator {
namespace {

using enum cu::Result;

std::string setting(const char* variable, const char* otherwise) {
  const char* const value = std::getenv(variable);
  return value == nullptr ? otherwise : value;
}

std::optional<Model> chosen_model() {
  const std::string wanted = setting("SDPA_EMULATED_GPU", "80");
  for (const Model model :
       {Model{75, 40, 64 * 1024, 1024}, Model{80, 108, 163 * 1024, 2048}, Model{86, 84, 99 * 1024, 1536},
        Model{89, 128, 99 * 1024, 1536}, Model{90, 132, 227 * 1024, 2048}}) {
    const std::string number = std::to_string(model.compute_capability);
    if (wanted == number || wanted == "sm_" + number) return model;
  }
  return std::nullopt;
}

int chosen_driver_version() {
  const std::string wanted = setting("SDPA_EMULATED_DRIVER", "13.0");
  for (int tenths = 120; tenths < 140; ++tenths) {
    if (wanted == std::to_string(tenths / 10) + "." + std::to_string(tenths % 10))
      return tenths / 10 * 1000 + tenths % 10 * 10;
  }
  return 0;
}

std::optional<Schedule> chosen_schedule() {
  const std::string wanted = setting("SDPA_EMULATED_SCHEDULE", "forward"), seeded = "random:";
  if (wanted == "forward") return Schedule{Schedule::forward};
  if (wanted == "backward") return Schedule{Schedule::backward};
  Schedule schedule{Schedule::random};
  if (wanted == "random") return schedule;
  if (!wanted.starts_with(seeded)) return std::nullopt;
  const char* const end = wanted.data() + wanted.size();
  const auto [stop, error] = std::from_chars(wanted.data() + seeded.size(), end, schedule.seed);
  return error == std::errc() && stop == end ? std::optional(schedule) : std::nullopt;
}

}  // namespace

Gpu& gpu() {
  // Never destroyed, because the program's own static objects may free memory as it exits.
  static Gpu& instance = *new Gpu{.model = chosen_model(),
                                  .driver_version = chosen_driver_version(),
                                  .timed = setting("SDPA_EMULATED_TIMER", "0") == "1",
                                  .schedule = chosen_schedule()};
  return instance;
}

cu::Context& current_context() {
  static thread_local cu::Context context = nullptr;
  return context;
}

cu::Result device_call(const std::function<cu::Result()>& body) try {
  const std::scoped_lock lock(gpu().mutex);
  return gpu().initialised ? body() : not_initialized;
} catch (const Fault& fault) {
  return refuse(invalid_value, fault.what());
}

cu::Result context_call(const std::function<cu::Result()>& body) {
  return device_call([&] {
    if (current_context() == nullptr) return invalid_context;
    return gpu().fault != success ? gpu().fault : body();
  });
}

cu::Result enqueue(cu::Stream stream, const Work& work) {
  if (const auto capture = gpu().captures.find(stream); capture != gpu().captures.end()) {
    if (!capture->second) return stream_capture_invalidated;
    capture->second->push_back(work);
    return success;
  }
  gpu().queue.push_back(work);
  if (!gpu().timed) run_queue();
  return success;
}

void run_queue() try {
  for (const Work& work : std::exchange(gpu().queue, {})) {
    if (!gpu().hung) work();
  }
} catch (const Fault& fault) {
  stop(fault);
}

cu::Result wait_until_idle() {
  run_queue();
  while (gpu().hung) pause();
  return gpu().fault;
}

cu::Result stop(const Fault& fault) {
  gpu().fault_report = fault.what();
  return gpu().fault = refuse(launch_failed, fault.what());
}

cu::Result refuse(cu::Result code, const std::string& why) {
  std::fprintf(stderr, "emulated GPU: %s\n", why.c_str());
  return code;
}

std::vector<Counters> take_launches() {
  const std::scoped_lock lock(gpu().mutex);
  return std::exchange(gpu().launches, {});
}

void allow_uninitialised_shared_reads() {
  const std::scoped_lock lock(gpu().mutex);
  gpu().allowed.uninitialised_reads = true;
}

void set_schedule(Schedule schedule) {
  const std::scoped_lock lock(gpu().mutex);
  gpu().schedule = schedule;
}

void reset() {
  const std::scoped_lock lock(gpu().mutex);
  gpu().fault = success;
  gpu().hung = false;
  gpu().allowed = {};
  gpu().schedule = chosen_schedule();
  gpu().launches.clear();
}

TensorCore emulated_tensor_core(CoreInput input) {
  return tensor_core_of(gpu().model->compute_capability, input);
}

}  // namespace sdpa::emulator
