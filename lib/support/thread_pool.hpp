#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace sdpa {

/// Persistent threads; the caller is thread 0. They spin briefly after a job, since waking one costs more
/// than a short kernel, and then sleep.
class ThreadPool {
 public:
  using Body = std::function<void(std::int64_t task, int thread)>;
  /// Calls work(data) on that many threads, the caller among them, and waits: OpenMP's GOMP_parallel.
  using Team = void (*)(void (*work)(void*), void* data, unsigned threads, unsigned flags);

  explicit ThreadPool(int threads);
  /// Has no threads of its own. Those of a library that spin after its work would hold the cores against
  /// ours.
  ThreadPool(int threads, Team team);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const;
  /// Hands out tasks in order and waits for all; rethrows the first exception. Callers on several threads
  /// take turns. A body must not call `run`.
  void run(std::int64_t tasks, const Body& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sdpa
