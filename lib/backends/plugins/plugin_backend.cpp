#include "backends/plugins/plugin_backend.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "backends/plugins/features.hpp"
#include "backends/plugins/plugin_call.hpp"
#include "backends/plugins/plugin_hash.hpp"
#include "backends/several_forms.hpp"
#include "core/layer.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

/// A plugin may report something new in each of a million calls.
constexpr std::size_t most_messages = 32;

/// The harness's side of an SdpaContext.
class Host {
 public:
  explicit Host(Device& device)
      : pool_(device.host_threads()),
        context_{.size = sizeof(SdpaContext),
                 .threads = pool_.size(),
                 .device = to_dlpack(device.id()),
                 .compute_capability = device.compute_capability(),
                 .stream = device.stream(),
                 .report = report,
                 .parallel_for = parallel_for,
                 .harness = this} {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  const SdpaContext& context() const { return context_; }
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

  /// Turns what a call returned and reported into warnings or an exception.
  void settle(SdpaStatus status) {
    if (status == SDPA_OK && !has_messages_) return;
    std::vector<std::string> messages = take_messages();
    if (status == SDPA_OK) {
      for (std::string& message : messages) add_once(warnings_, std::move(message));
      return;
    }
    if (messages.empty()) messages.push_back(fmt::format("it returned status {} and gave no reason", status));
    if (status == SDPA_UNSUPPORTED) throw Unsupported(std::move(messages));
    if (status == SDPA_OUT_OF_MEMORY) throw OutOfMemory(join(messages, "; "));
    if (status == SDPA_DEVICE_FAULT) throw DeviceFault(join(messages, "; "));
    if (status == misconduct_status) throw Misconduct(join(messages, "; "));
    throw std::runtime_error(join(messages, "; "));
  }

 private:
  static void add_once(std::vector<std::string>& list, std::string message) {
    if (list.size() < most_messages && std::ranges::find(list, message) == list.end())
      list.push_back(std::move(message));
  }

  std::vector<std::string> take_messages() {
    const std::scoped_lock lock(messages_mutex_);
    has_messages_ = false;
    return std::exchange(messages_, {});
  }

  static void report(const SdpaContext* context, const char* message) {
    if (message == nullptr) return;
    Host& host = *static_cast<Host*>(context->harness);
    const std::scoped_lock lock(host.messages_mutex_);
    add_once(host.messages_, message);
    host.has_messages_ = true;
  }

  static void parallel_for(const SdpaContext* context, std::int64_t count,
                           void (*task)(void*, std::int64_t, std::int32_t), void* data) {
    static_cast<Host*>(context->harness)->pool_.run(count, [=](std::int64_t index, int thread) {
      task(data, index, thread);
    });
  }

  ThreadPool& pool_;
  SdpaContext context_;
  std::mutex messages_mutex_;  ///< A plugin may report from any thread.
  std::vector<std::string> messages_;
  std::atomic<bool> has_messages_ = false;  ///< So that a timed call that says nothing takes no lock.
  std::vector<std::string> warnings_;
};

std::int64_t ask_bytes(std::int64_t (*function)(const SdpaCall*), const SdpaCall* call) {
  return function == nullptr ? 0 : std::clamp<std::int64_t>(function(call), 0, INT64_MAX / 4);
}

std::optional<double> ask_figure(double (*function)()) {
  const double figure = function == nullptr ? -1 : function();
  return figure >= 0 ? std::optional(figure) : std::nullopt;
}

class PluginPlan final : public Plan {
 public:
  PluginPlan(const SdpaPlugin& table, const WorkerHooks& hooks, Host& host, const Problem& problem,
             Device& device)
      : table_(table),
        hooks_(hooks),
        host_(host),
        call_(problem, host.context(), device.id(), table.features),
        workspace_bytes_(ask_bytes(table.workspace_bytes, call_.get())) {
    host_.take_warnings();
    if (workspace_bytes_ > 0) workspace_ = device.allocate(workspace_bytes_);
    if (table_.prepare != nullptr) host_.settle(table_.prepare(call_.get()));
  }
  ~PluginPlan() override {
    if (table_.release != nullptr) table_.release(call_.get());
  }

  void refresh_inputs() override {
    if (hooks_.refresh_inputs != nullptr) host_.settle(hooks_.refresh_inputs(call_.get()));
  }
  void prepare_backward(const Tensors& tensors) override { call(table_.prepare_backward, tensors); }
  void run(const Tensors& tensors) override { call(table_.run, tensors); }
  void collect(const Tensors& tensors) override { call(table_.collect, tensors); }
  bool returns_own_tensors() const override { return table_.collect != nullptr; }
  OwnReference own_reference() override {
    if (hooks_.own_reference == nullptr) return {};
    return [this](const OwnReferenceRequest& request) { host_.settle(hooks_.own_reference(&request)); };
  }
  std::optional<double> prepare_ms() const override { return ask_figure(hooks_.prepare_ms); }
  std::vector<std::string> warnings() const override { return host_.take_warnings(); }

  Timer::Call capture(int calls) override {
    if (hooks_.capture == nullptr) return {};
    host_.settle(hooks_.capture(&calls));
    return [this] { host_.settle(hooks_.replay(call_.get())); };
  }

  bool release_cache() override {
    if (hooks_.hides_memory != 0) return false;
    if (hooks_.release_cache != nullptr) host_.settle(hooks_.release_cache(call_.get()));
    return true;
  }

  std::optional<std::int64_t> workspace_bytes() const override {
    const std::int64_t own = table_.allocated_bytes != nullptr ? table_.allocated_bytes(call_.get()) : -1;
    if (own >= 0) return own + workspace_bytes_;
    return table_.workspace_bytes != nullptr ? std::optional(workspace_bytes_) : std::nullopt;
  }

 private:
  void call(SdpaStatus (*function)(const SdpaCall*), const Tensors& tensors) {
    if (!std::exchange(bound_, true)) call_.bind(tensors, workspace_.get());
    if (function != nullptr) host_.settle(function(call_.get()));
  }

  const SdpaPlugin& table_;
  const WorkerHooks& hooks_;
  Host& host_;
  mutable PluginCall call_;
  std::int64_t workspace_bytes_;
  Buffer workspace_;
  bool bound_ = false;
};

/// As much of the table as both sides know, and null for the rest.
SdpaPlugin known_part(const SdpaPlugin* table) {
  if (table == nullptr) throw std::runtime_error("sdpa_plugin() returned NULL");
  if (table->version != SDPA_PLUGIN_VERSION) {
    throw std::runtime_error(
        fmt::format("it is for version {} of the plugin interface, and this program has version {}; "
                    "build it against this program's sdpa/plugin.h",
                    table->version, SDPA_PLUGIN_VERSION));
  }
  if (table->size < offsetof(SdpaPlugin, open))
    throw std::runtime_error(fmt::format("its `size` is {}; set it to sizeof(SdpaPlugin)", table->size));
  SdpaPlugin known{};
  std::memcpy(&known, table, std::min<std::size_t>(table->size, sizeof known));
  return known;
}

class PluginBackend final : public Implementation, public SeveralForms {
 public:
  PluginBackend(const SdpaPlugin* table, const WorkerHooks& hooks, Device& device, std::string file_hash)
      : host_(device), table_(known_part(table)), hooks_(hooks), file_hash_(std::move(file_hash)) {
    try {
      if (table_.open != nullptr) host_.settle(table_.open(&host_.context()));
    } catch (const Unsupported& refusal) {
      unavailable_ = refusal.reasons;
    }
    table_ = known_part(table);
    hooks_ = hooks;
    if (table_.name == nullptr || *table_.name == '\0') throw std::runtime_error("it has no `name`");
    if (table_.run == nullptr) throw std::runtime_error("it has no `run` function");
  }

  /// Why its `open` refused, if it did.
  const std::vector<std::string>& unavailable() const { return unavailable_; }

  std::string name() const override { return table_.name; }
  std::string description(const Device& /*device*/) const override {
    const std::string own = table_.description != nullptr ? table_.description : "a plugin";
    return file_hash_.empty() ? own : fmt::format("{} (file hash {})", own, file_hash_);
  }

  std::vector<std::string> supports(const Problem& problem, const Device& device) const override {
    if (!unavailable_.empty()) return unavailable_;
    if (is_layer() && !problem.embed_dim) return {"it is a whole layer, and the case has no embed_dim"};
    std::vector<std::string> reasons =
        missing_features(is_layer() ? attention_of(problem) : problem, device.id(), table_.features);
    if (!reasons.empty() || table_.supports == nullptr) return reasons;
    try {
      host_.settle(table_.supports(PluginCall(problem, host_.context(), device.id(), table_.features).get()));
    } catch (const Unsupported& refusal) {
      return refusal.reasons;
    }
    return {};
  }

  std::int64_t expected_workspace(const Problem& problem, const Device& device) const override {
    PluginCall call(problem, host_.context(), device.id(), table_.features);
    return ask_bytes(table_.workspace_bytes, call.get()) + ask_bytes(table_.expected_bytes, call.get());
  }

  std::unique_ptr<Plan> prepare(const Problem& problem, Device& device) const override {
    return std::make_unique<PluginPlan>(table_, hooks_, host_, problem, device);
  }

  std::optional<double> tolerance() const override { return ask_figure(hooks_.tolerance); }
  bool is_layer() const override { return hooks_.is_layer != 0; }
  bool is_given_dropout_seed() const override {
    return hooks_.is_given_dropout_seed == nullptr || hooks_.is_given_dropout_seed();
  }

  std::optional<std::string> selected(const Problem& /*problem*/, const Device& /*device*/) const override {
    const char* const kernel = hooks_.selected != nullptr ? hooks_.selected() : nullptr;
    return kernel != nullptr ? std::optional<std::string>(kernel) : std::nullopt;
  }

  bool pass_over_form() const override { return hooks_.pass_over_form != nullptr && hooks_.pass_over_form(); }

 private:
  mutable Host host_;
  SdpaPlugin table_;
  WorkerHooks hooks_;
  std::string file_hash_;
  std::vector<std::string> unavailable_;
};

[[noreturn]] void reject_plugin(const std::string& origin, std::string_view why) {
  throw InputError(fmt::format("cannot load the plugin {}: {}", printable(origin), why));
}

std::shared_ptr<PluginBackend> open_table(const SdpaPlugin* table, const WorkerHooks& hooks,
                                          const std::string& origin, Device& device,
                                          std::string file_hash = "") {
  try {
    return std::make_shared<PluginBackend>(table, hooks, device, std::move(file_hash));
  } catch (const std::exception& error) {
    reject_plugin(origin, error.what());
  }
}

}  // namespace

void set_thread_environment(int threads) {
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"})
    setenv(name, std::to_string(threads).c_str(), 1);
  // LLVM's and Intel's OpenMP spin for 200 ms after their work, and the next backend would have to wait for
  // that after each repetition. 10 ms still bridges the gap from one call to the next.
  setenv("KMP_BLOCKTIME", "10", 0);
}

std::shared_ptr<const Implementation> open_plugin(const SdpaPlugin* table, const WorkerHooks& hooks,
                                                  const std::string& origin, Device& device) {
  auto backend = open_table(table, hooks, origin, device);
  if (!backend->unavailable().empty()) throw Unsupported(backend->unavailable());
  return backend;
}

std::shared_ptr<const Implementation> load_plugin(const std::filesystem::path& library, Device& device) {
  set_thread_environment(device.host_threads().size());
  const std::vector<std::string> loaded_before = loaded_libraries();
  // A bare name would be looked for in the system's folders. It is never closed: its threads may live on.
  void* const handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) reject_plugin(library, dlerror());
  const auto entry = reinterpret_cast<decltype(&sdpa_plugin)>(dlsym(handle, "sdpa_plugin"));
  if (entry == nullptr) {
    reject_plugin(library,
                  "it does not export sdpa_plugin; include <sdpa/plugin.h> and define that function");
  }
  WorkerHooks hooks;
  hooks.pass_over_form = reinterpret_cast<bool (*)()>(dlsym(handle, "sdpa_pass_over_form"));
  return open_table(entry(), hooks, library, device, plugin_hash(library, loaded_before));
}

}  // namespace sdpa
