#include "backends/selection.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace sdpa {
namespace {

thread_local std::array<bool, 3> switches{true, true, true};
thread_local std::array<Backend, 3> order{Backend::flash, Backend::efficient, Backend::math};

bool& switch_of(Backend backend) { return switches.at(static_cast<std::size_t>(backend)); }

}  // namespace

std::string_view name_of(Backend backend) {
  constexpr std::array names{"flash", "efficient", "math"};
  return names.at(static_cast<std::size_t>(backend));
}

void enable_flash(bool enabled) { switch_of(Backend::flash) = enabled; }
void enable_efficient(bool enabled) { switch_of(Backend::efficient) = enabled; }
void enable_math(bool enabled) { switch_of(Backend::math) = enabled; }
bool is_enabled(Backend backend) { return switch_of(backend); }
std::vector<Backend> priority_order() { return {order.begin(), order.end()}; }

KernelScope::KernelScope(Backend backend, bool set_priority)
    : KernelScope(std::vector{backend}, set_priority) {}

KernelScope::KernelScope(std::initializer_list<Backend> backends, bool set_priority)
    : KernelScope(std::vector(backends), set_priority) {}

KernelScope::KernelScope(const std::vector<Backend>& backends, bool set_priority)
    : enabled_(switches), order_(order) {
  if (backends.empty()) throw std::invalid_argument("KernelScope needs at least one backend");
  const auto place = [&](Backend backend) { return std::ranges::find(backends, backend); };
  for (const Backend backend : order) switch_of(backend) = place(backend) != backends.end();
  if (set_priority) std::ranges::stable_sort(order, {}, place);
}

KernelScope::~KernelScope() {
  switches = enabled_;
  order = order_;
}

Selection select_backend(const Problem& problem, const Device& device,
                         const Implementation& (*lookup)(Backend)) {
  Selection selection;
  for (const Backend backend : order) {
    const auto reasons = is_enabled(backend) ? lookup(backend).supports(problem, device)
                                             : std::vector<std::string>{"it is disabled"};
    if (reasons.empty()) {
      selection.backend = backend;
      break;
    }
    for (const auto& reason : reasons)
      selection.refusals.push_back(fmt::format("{}: {}", name_of(backend), reason));
  }
  return selection;
}

}  // namespace sdpa
