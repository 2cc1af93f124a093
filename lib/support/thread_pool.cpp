#include "support/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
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

/// False if it has not changed in the time that spinning is worth.
template <class T>
bool spin_until_change(const std::atomic<T>& value, T old) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (value.load() == old) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    // With more threads than cores, the thread that is awaited may need this one's.
    std::this_thread::yield();
  }
  return true;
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
  std::atomic<int> callers_processor{-1};
  std::atomic<int> sleepers{0};  ///< That have gone to sleep since the last call.
  std::atomic<bool> stopping{false};
  alignas(64) std::atomic<std::int64_t> next_task{0};
  alignas(64) std::atomic<unsigned> phase{0};
  /// How many threads have joined the current call, plus `open` while more may. The caller waits for those
  /// alone, so a thread whose processor another process holds delays nothing.
  alignas(64) std::atomic<int> joined{0};
  static constexpr int open = 1 << 30;
  std::vector<std::jthread> threads;
  int size = 1;
  Team team = nullptr;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    stopping = true;
    start_phase();
  }

  void start_phase() {
    ++phase;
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

  void run_on_team() {
    joined = 0;
    // Always the whole team: libgomp ends the threads that a smaller one leaves over.
    team([](void* state) { static_cast<State*>(state)->drain(static_cast<State*>(state)->joined++); }, this,
         static_cast<unsigned>(size), 0);
  }

  void run_on_own_threads() {
    callers_processor = sched_getcpu();
    joined = open;
    // Not again for a thread that is slow to wake, as on a busy machine, where a yield costs a time slice.
    const bool asleep = sleepers.exchange(0) > 0;
    start_phase();
    // A thread that was woken on this processor needs it for a moment, to move off.
    if (asleep) std::this_thread::yield();
    drain(0);
    for (int busy = joined -= open; busy != 0; busy = joined) {
      if (!spin_until_change(joined, busy)) joined.wait(busy);
    }
  }

  bool join() {
    int state = joined;
    while ((state & open) != 0) {
      if (joined.compare_exchange_weak(state, state + 1)) return true;
    }
    return false;
  }

  void serve(int thread) {
    for (unsigned seen = 0;;) {
      if (!spin_until_change(phase, seen)) {
        ++sleepers;
        phase.wait(seen);
      }
      seen = phase;
      if (stopping) return;
      leave_processor(callers_processor);
      if (!join()) continue;
      drain(thread);
      if (--joined == 0) joined.notify_one();
    }
  }
};

ThreadPool::ThreadPool(int threads) : ThreadPool(threads, nullptr) {}

ThreadPool::ThreadPool(int threads, Team team) : state_(std::make_unique<State>()) {
  state_->size = std::max(threads, 1);
  state_->team = team;
  for (int thread = 1; team == nullptr && thread < threads; ++thread)
    state_->threads.emplace_back(&State::serve, state_.get(), thread);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return state_->size; }

void ThreadPool::run(std::int64_t tasks, const Body& body) {
  State& state = *state_;
  if (tasks <= 1 || state.size == 1) {
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const std::scoped_lock lock(state.turn);
  state.body = &body;
  state.tasks = tasks;
  state.next_task = 0;
  state.team != nullptr ? state.run_on_team() : state.run_on_own_threads();
  if (state.failure) std::rethrow_exception(std::exchange(state.failure, nullptr));
}

}  // namespace sdpa
