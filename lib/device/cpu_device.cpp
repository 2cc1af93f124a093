#include "device/cpu_device.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <new>

#include "support/errors.hpp"
#include "support/host.hpp"
#include "support/pieces.hpp"

namespace sdpa {
namespace {

constexpr std::align_val_t alignment{256};

/// New memory would take a fault for each page. Where the system cannot do this, it still does.
void map_pages_at_once(char* start, std::int64_t bytes) {
  constexpr int populate_write = 23;  // Of Linux 5.14, which is later than our oldest headers.
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  madvise(start - reinterpret_cast<std::uintptr_t>(start) % page, static_cast<std::size_t>(bytes),
          populate_write);
}

class CpuTimer final : public Timer {
 public:
  CpuTimer(ThreadPool& threads, CacheMode cache) : threads_(threads) {
    // Twice the caches' size, since replacement is not strictly least-recently-used.
    if (cache == CacheMode::cold) eviction_.assign(2 * total_cache_bytes() / sizeof(std::uint64_t), 1);
  }

  double time(const Call& call) override {
    if (!eviction_.empty()) evict_caches();
    const auto start = std::chrono::steady_clock::now();
    call();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  /// Reads, because writing would leave dirty lines for the timed call to write back.
  void evict_caches() {
    const std::size_t share = eviction_.size() / static_cast<std::size_t>(threads_.size());
    threads_.run(threads_.size(), [&](std::int64_t task, int /*thread*/) {
      const volatile std::uint64_t* const words = eviction_.data() + static_cast<std::size_t>(task) * share;
      for (std::size_t i = 0; i < share; i += 8) static_cast<void>(words[i] + 0);
    });
  }

  ThreadPool& threads_;
  std::vector<std::uint64_t> eviction_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(ThreadPool& threads) : threads_(threads) {}

  DeviceId id() const override { return {}; }
  DeviceInfo info() const override {
    DeviceInfo found{.name = processor_name()};
    if (const std::string generation = processor_generation(); !generation.empty())
      found.details["device_generation"] = generation;
    return found;
  }
  ThreadPool& host_threads() const override { return threads_; }
  std::int64_t free_memory() const override { return free_host_memory(); }

  Buffer allocate(std::int64_t bytes) override {
    void* const memory = ::operator new(static_cast<std::size_t>(bytes), alignment, std::nothrow);
    if (memory == nullptr) {
      throw OutOfMemory(fmt::format("could not allocate {}", format_bytes(static_cast<double>(bytes))));
    }
    return {memory, [](void* held) { ::operator delete(held, alignment); }};
  }

  void upload(void* target, const void* source, std::int64_t bytes) override {
    std::memcpy(target, source, static_cast<std::size_t>(bytes));
  }
  void download(void* target, const void* source, std::int64_t bytes) override {
    upload(target, source, bytes);
  }
  void fill(void* target, std::uint8_t byte, std::int64_t bytes) override {
    for_each_piece(threads_, bytes, [&](std::int64_t first, std::int64_t count) {
      char* const start = static_cast<char*>(target) + first;
      if (count == piece_length) map_pages_at_once(start, count);
      std::memset(start, byte, static_cast<std::size_t>(count));
    });
  }
  void synchronize() override {}

  std::unique_ptr<Timer> make_timer(const TimerOptions& options) override {
    return std::make_unique<CpuTimer>(threads_, options.cache);
  }

 private:
  ThreadPool& threads_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(ThreadPool& threads) { return std::make_unique<CpuDevice>(threads); }

}  // namespace sdpa
