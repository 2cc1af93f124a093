#include "core/thread_pool.hpp"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace sdpa {
namespace {

constexpr std::chrono::microseconds spin_time{200};

void await_change(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (value.load() == old) {
    if (std::chrono::steady_clock::now() > deadline) return value.wait(old);
    // With more threads than cores, the thread that is awaited may need this one's.
    std::this_thread::yield();
  }
}

/// Linux often wakes a thread on its waker's processor, and leaves two that yield to each other there for
/// many milliseconds, which doubles a short kernel's time. Moving off once is enough; nothing stays pinned.
void leave_processor(int taken) {
  cpu_set_t allowed;
  if (taken < 0 || sched_getcpu() != taken || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(taken, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

struct ThreadPool::State {
  std::mutex turn;
  std::mutex failure_lock;
  std::exception_ptr failure;
  const Body* body = nullptr;
  std::int64_t tasks = 0;
  int callers_processor = -1;
  bool stopping = false;
  alignas(64) std::atomic<std::int64_t> next_task{0};
  alignas(64) std::atomic<int> phase{0};
  alignas(64) std::atomic<int> busy{0};
  std::vector<std::jthread> threads;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    stopping = true;
    start_phase();
  }

  void start_phase() {
    phase ^= 1;
    phase.notify_all();
  }

  void drain(int thread) {
    try {
      for (std::int64_t task = next_task++; task < tasks; task = next_task++) (*body)(task, thread);
    } catch (...) {
      next_task = tasks;
      const std::scoped_lock lock(failure_lock);
      if (!failure) failure = std::current_exception();
    }
  }

  void serve(int thread) {
    for (int seen = 0;; seen ^= 1) {
      await_change(phase, seen);
      if (stopping) return;
      leave_processor(callers_processor);
      drain(thread);
      if (--busy == 0) busy.notify_one();
    }
  }
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>()) {
  for (int thread = 1; thread < threads; ++thread)
    state_->threads.emplace_back(&State::serve, state_.get(), thread);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return static_cast<int>(state_->threads.size()) + 1; }

void ThreadPool::run(std::int64_t tasks, const Body& body) {
  State& state = *state_;
  if (tasks <= 1 || state.threads.empty()) {
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const std::scoped_lock lock(state.turn);
  state.body = &body;
  state.tasks = tasks;
  state.next_task = 0;
  state.callers_processor = sched_getcpu();
  state.busy = size() - 1;
  state.start_phase();
  state.drain(0);
  for (int busy = state.busy; busy != 0; busy = state.busy) await_change(state.busy, busy);
  if (state.failure) std::rethrow_exception(std::exchange(state.failure, nullptr));
}

}  // namespace sdpa
