// A trial on the CPU, with a timer that captures and replays as a CUDA graph does.
#include "worker/trial.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <utility>

#include "backends/own_backends.hpp"
#include "device/cpu_device.hpp"

using namespace sdpa;
using Catch::Matchers::StartsWith;

namespace {

using Work = std::function<void()>;

class CapturingDevice final : public Device {
 public:
  /// Runs the work, or adds it to the graph that is being captured.
  void launch(const Work& work) { capture_ == nullptr ? work() : capture_->push_back(work); }

  DeviceId id() const override { return {}; }
  DeviceInfo info() const override { return {}; }
  ThreadPool& host_threads() const override { return threads_; }
  std::int64_t free_memory() const override { return cpu_->free_memory(); }
  Buffer allocate(std::int64_t bytes) override {
    const auto owner = std::make_shared<Buffer>(cpu_->allocate(bytes));
    return {owner->get(), [this, owner](void* /*memory*/) { on_free(); }};
  }
  void upload(void* target, const void* source, std::int64_t bytes) override {
    cpu_->upload(target, source, bytes);
  }
  void download(void* target, const void* source, std::int64_t bytes) override {
    upload(target, source, bytes);
  }
  void fill(void* target, std::uint8_t byte, std::int64_t bytes) override { cpu_->fill(target, byte, bytes); }
  void synchronize() override {}
  std::unique_ptr<Timer> make_timer(const TimerOptions& /*options*/) override {
    return std::make_unique<GraphTimer>(*this);
  }

  double sample_ms = 1;
  Work on_free = [] {};

 private:
  struct GraphTimer final : Timer {
    explicit GraphTimer(CapturingDevice& owner) : device(owner) {}
    double time(const Call& call) override {
      if (graph.empty()) {
        device.capture_ = &graph;
        call();
        device.capture_ = nullptr;
      }
      replay();
      kernels.add({{"attend", 1, device.sample_ms}}, 1);
      return device.sample_ms;
    }
    bool replay() override {
      for (const Work& work : graph) work();
      return true;
    }
    std::optional<std::string> find_untimed_work(const Call& call) override {
      call();
      return std::nullopt;
    }
    TimerReport report() override { return {.kernels = std::exchange(kernels, {}).means()}; }

    CapturingDevice& device;
    std::vector<Work> graph;
    KernelTally kernels;
  };

  mutable ThreadPool threads_{1};
  std::unique_ptr<Device> cpu_ = open_cpu_device(threads_);
  std::vector<Work>* capture_ = nullptr;
};

enum class Habit : std::uint8_t { sound, keeps_a_copy, escapes_capture, copies_inputs_on_host, throws };

/// Our math backend, as a library that computes into new tensors of its own in each call.
class Library final : public Implementation {
 public:
  Library(CapturingDevice& device, Habit habit) : device_(device), habit_(habit) {}

  std::string name() const override { return "library"; }
  std::string description(const Device& /*device*/) const override { return ""; }
  std::vector<std::string> supports(const Problem& /*problem*/, const Device& /*device*/) const override {
    return {};
  }
  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    return std::make_unique<LibraryPlan>(*this, problem,
                                         implementation_of(Backend::math).prepare(problem, device));
  }

 private:
  struct LibraryPlan final : Plan {
    LibraryPlan(const Library& library, Problem given, std::unique_ptr<Plan> plan)
        : owner(library), problem(std::move(given)), inner(std::move(plan)) {}

    void prepare_backward(const Tensors& tensors) override {
      last.reset();
      inner->prepare_backward(tensors);
    }
    void refresh_inputs() override {
      if (kept) copy(source, kept->on_device(), false);
    }
    void run(const Tensors& original) override {
      // As an adapter whose library needs another layout.
      if (owner.habit_ == Habit::keeps_a_copy && !kept) {
        source = original;
        kept = std::make_unique<CaseTensors>(problem, owner.device_);
        refresh_inputs();
      }
      const Tensors tensors = kept ? kept->on_device() : original;
      const bool is_sound = owner.habit_ <= Habit::keeps_a_copy;
      if (owner.habit_ == Habit::throws) throw std::runtime_error("planted");
      const auto own = last = std::make_shared<CaseTensors>(problem, owner.device_);
      const auto copy_inputs = [=, this] { copy(tensors, own->on_device(), false); };
      const auto compute = [=, this] { inner->run(own->on_device()); };
      if (!is_sound) copy_inputs();
      if (owner.habit_ == Habit::escapes_capture) compute();
      owner.device_.launch([=, habit = owner.habit_] {
        if (is_sound) copy_inputs();
        if (habit != Habit::escapes_capture) compute();
      });
    }
    void collect(const Tensors& tensors) override {
      REQUIRE(last);
      copy(last->on_device(), tensors, true);
    }
    /// A backward pass alone reads `out`, so it travels both ways.
    void copy(const Tensors& from, const Tensors& to, bool outputs) const {
      for (const TensorSpec& spec : tensor_specs(problem)) {
        if (spec.is_output == outputs || spec.member == &Tensors::out)
          std::memcpy((to.*spec.member).data, (from.*spec.member).data, byte_size(spec.view));
      }
    }

    const Library& owner;
    Problem problem;
    std::unique_ptr<Plan> inner;
    std::shared_ptr<CaseTensors> last;
    std::unique_ptr<CaseTensors> kept;
    Tensors source;
  };

  CapturingDevice& device_;
  Habit habit_;
};

struct Bench {
  Trial start(Habit habit, TimerKind kind = TimerKind::events) {
    return {library.emplace(device, habit),
            device,
            watch,
            item,
            {.timer = {CacheMode::warm, true, kind}, .warmup_ms = 0}};
  }

  CapturingDevice device;
  CallWatch watch;
  std::optional<Library> library;
  Case item{.problem = {.seq_len = 8, .kv_len = 8, .head_dim = 4, .value_dim = 4}};
};

}  // namespace

TEST_CASE_METHOD(Bench, "a kernel that is right when called and wrong when replayed is wrong") {
  item.problem.pass = GENERATE(Pass::forward, Pass::backward, Pass::forward_backward);
  const Habit habit = GENERATE(Habit::sound, Habit::escapes_capture, Habit::copies_inputs_on_host);
  Trial trial = start(habit);
  REQUIRE(trial.row().status == Status::ok);
  trial.warm_up();
  trial.sample(2);
  trial.finish();
  CHECK(trial.row().status == (habit == Habit::sound ? Status::ok : Status::wrong));
  for (const std::string& reason : trial.row().reasons) CHECK_THAT(reason, StartsWith("when replayed"));
}

TEST_CASE_METHOD(Bench, "an adapter's own copy of the inputs follows them before a replay") {
  Trial trial = start(Habit::keeps_a_copy);
  trial.sample(1);
  trial.finish();
  CHECK(trial.row().status == Status::ok);
}

TEST_CASE_METHOD(Bench, "a row's kernels are means over its samples, without the warm-up") {
  Trial trial = start(Habit::sound, TimerKind::cupti);
  device.sample_ms = 100;
  trial.warm_up();
  device.sample_ms = 1;
  trial.sample(3);
  device.sample_ms = 5;
  trial.sample(1);
  trial.finish();
  CHECK(trial.row().kernels == std::vector<KernelTime>{{"attend", 1, 2}});
}

TEST_CASE_METHOD(Bench,
                 "freeing, which waits for a GPU, is under the timeout, even after a failed first call") {
  std::vector<bool> watched;
  device.on_free = [&] { watched.push_back(watch.seconds_in_call() > 0); };
  start(Habit::sound);
  CHECK_THROWS(start(Habit::throws));
  CHECK(watched.size() >= 8);  // q, k, v and out, twice.
  CHECK(watched == std::vector<bool>(watched.size(), true));
  CHECK(watch.seconds_in_call() == 0);
}
