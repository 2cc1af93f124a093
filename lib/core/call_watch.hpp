// Lets a supervisor see how long the current call of a backend has lasted, without a message for each call.
#pragma once

#include <atomic>
#include <chrono>

namespace sdpa {

/// May lie in memory that two processes share; the steady clock is the same in both.
class CallWatch {
 public:
  /// Marks a call for as long as it lives.
  class [[nodiscard]] Call {
   public:
    explicit Call(CallWatch& watch) : watch_(watch) {
      current_ = &watch;
      watch_.started_ = now();
    }
    ~Call() {
      watch_.started_ = 0;
      current_ = nullptr;
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    CallWatch& watch_;
  };

  /// For a timer that runs the backend several times under one mark: this thread's mark, if any, starts
  /// again.
  static void next_call() {
    if (current_ != nullptr) current_->started_ = now();
  }

  /// Zero between calls.
  double seconds_in_call() const {
    const std::int64_t started = started_;
    return started == 0 ? 0 : static_cast<double>(now() - started) * 1e-9;
  }

  /// The resident memory past which the supervisor ends the worker; zero for no limit.
  std::int64_t memory_ceiling() const { return memory_ceiling_; }
  void set_memory_ceiling(std::int64_t bytes) { memory_ceiling_ = bytes; }

 private:
  static std::int64_t now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  static inline thread_local CallWatch* current_ = nullptr;
  std::atomic<std::int64_t> started_{0};
  std::atomic<std::int64_t> memory_ceiling_{0};
};

}  // namespace sdpa
