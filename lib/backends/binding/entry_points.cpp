// What sdpa_capture/routing/library.py calls. A result below zero is a failure, and sdpa_call_message says
// why.
#include <bit>

#include "backends/applicable.hpp"
#include "backends/binding/cache.hpp"
#include "backends/binding/kernels.hpp"
#include "core/dtype.hpp"
#include "support/errors.hpp"

namespace sdpa::binding {
namespace {

enum class Failure : std::int8_t { refused = -1, bad_input = -2, out_of_memory = -3, other = -4 };

thread_local std::string last_message;

std::int64_t fail(Failure failure, const std::exception& error) {
  last_message = error.what();
  return static_cast<std::int64_t>(failure);
}

std::int64_t status_of(const Reasons& refusals) {
  if (refusals.empty()) return 0;
  last_message = join(refusals, "; ");
  return static_cast<std::int64_t>(Failure::refused);
}

template <typename Action>
std::int64_t guarded(const Action& action) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
      return 0;
    } else {
      return static_cast<std::int64_t>(action());
    }
  } catch (const Unsupported& error) {
    return fail(Failure::refused, error);
  } catch (const InputError& error) {
    return fail(Failure::bad_input, error);
  } catch (const OutOfMemory& error) {
    return fail(Failure::out_of_memory, error);
  } catch (const std::exception& error) {
    return fail(Failure::other, error);
  }
}

/// A kernel lives as long as the process, and its address is its number.
std::int64_t number_of(std::unique_ptr<Kernel> kernel) {
  return std::bit_cast<std::int64_t>(kernel.release());
}
Kernel& kernel_of(const PackedCall* call) { return *std::bit_cast<Kernel*>(call->backend); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* sdpa_call_message() { return last_message.c_str(); }

std::int64_t sdpa_call_share_threads(ThreadPool::Team team) {
  return guarded([=] { share_threads(team); });
}

std::int64_t sdpa_call_backend(const char* name) {
  return guarded([=] { return number_of(own_kernel(name)); });
}

std::int64_t sdpa_call_plugin(const char* library) {
  return guarded([=] { return number_of(plugin_kernel(library)); });
}

std::int64_t sdpa_call_dtype(const char* name) {
  return std::ranges::find(all_dtypes(), name, &DTypeTraits::name) - all_dtypes().begin();
}

std::int64_t sdpa_call_cache_dtype(const char* name) {
  return guarded([=] { return cache_dtype_named(name); });
}

std::int64_t sdpa_call_ask(const PackedCall* call) {
  return guarded([=] { return status_of(kernel_of(call).ask(*call)); });
}

std::int64_t sdpa_call_run(const PackedCall* call) {
  return guarded([=] { return status_of(kernel_of(call).run(*call)); });
}

std::int64_t sdpa_call_cache_bytes(const PackedCall* call) {
  return guarded([=] { return CacheLayout(*call).bytes(); });
}

std::int64_t sdpa_call_store_cache(const PackedCall* call) {
  return guarded(
      [=] { CacheLayout(*call).store(call->view(call->k), call->view(call->v), threads_for(*call)); });
}

std::int64_t sdpa_call_restore_cache(const PackedCall* call) {
  return guarded(
      [=] { CacheLayout(*call).restore(call->view(call->k), call->view(call->v), threads_for(*call)); });
}
}
#pragma GCC visibility pop

}  // namespace sdpa::binding
