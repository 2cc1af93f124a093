#include "inputs/case_tensors.hpp"
#include "support/pieces.hpp"
#include "support/random.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <map>

namespace sdpa {
namespace {

std::uint64_t fingerprint_of_piece(const char* bytes, std::size_t left, std::uint64_t place) {
  std::array<std::uint64_t, 4> lanes{place};
  const auto absorb = [&](const char* from, std::size_t count) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), from, count);
    for (std::size_t i = 0; i < lanes.size(); ++i)
      lanes[i] = std::rotl((lanes[i] ^ words[i]) * 0x9e3779b97f4a7c15ULL, 29);
  };
  for (; left >= sizeof lanes; left -= sizeof lanes, bytes += sizeof lanes) absorb(bytes, sizeof lanes);
  absorb(bytes, left);
  return Random(lanes[0] + 3 * lanes[1] + 5 * lanes[2] + 7 * lanes[3]).next();
}

/// The last piece first, which a kernel that is still writing will reach last.
std::uint64_t fingerprint_of(const TensorView& view, ThreadPool& pool) {
  std::atomic<std::uint64_t> sum = 0;
  const std::int64_t size = byte_size(view);
  for_each_piece(pool, size, [&](std::int64_t first, std::int64_t count) {
    sum += fingerprint_of_piece(static_cast<const char*>(view.data) + size - first - count,
                                static_cast<std::size_t>(count), static_cast<std::uint64_t>(first));
  });
  return sum;
}

}  // namespace

CaseTensors::CaseTensors(const Problem& problem, Device& device) : device_(device) {
  std::map<std::size_t, std::vector<Placement>> by_storage;
  for (const Placement& place : placements(problem, device.id().kind)) {
    if (!place.spec.lies_in_k) by_storage[place.storage].push_back(place);
  }
  for (const auto& [number, places] : by_storage) {
    Group& group = groups_.emplace_back(Storage(places, device));
    for (const Placement& place : places) {
      Held& held = group.tensors.emplace_back(place);
      device_views_.*place.spec.member = group.storage.on_device(place);
      TensorView& host = host_views_.*place.spec.member = group.storage.image_of(place);
      if (place.is_packed()) continue;
      host = place.spec.view;
      held.packed.assign(static_cast<std::size_t>(byte_size(host)) / sizeof(std::uint64_t) + 1, UINT64_MAX);
      host.data = held.packed.data();
    }
  }
  if (!problem.shared_kv) return;
  for (Tensors* const views : {&device_views_, &host_views_}) {
    views->v = views->k;
    views->v.shape[3] = problem.value_dim;
  }
}

void CaseTensors::send_inputs() {
  for (Group& group : groups_) {
    if (group.is_output()) continue;
    for (Held& held : group.tensors) {
      held.fingerprint = fingerprint_of(host_view(held), device_.host_threads());
      if (!held.packed.empty())
        copy_tensor(host_view(held), group.storage.image_of(held.place), device_.host_threads());
    }
    group.storage.send();
  }
}

std::uint64_t CaseTensors::input_fingerprint() const {
  std::uint64_t fingerprint = 0;
  for (const Group& group : groups_) {
    for (const Held& held : group.tensors) fingerprint = 31 * fingerprint + held.fingerprint;
  }
  return fingerprint;
}

void CaseTensors::fetch(Group& group) {
  group.storage.fetch();
  for (const Held& held : group.tensors) {
    if (!held.packed.empty())
      copy_tensor(group.storage.image_of(held.place), host_view(held), device_.host_threads());
  }
}

std::uint64_t CaseTensors::fetch_outputs() {
  std::uint64_t fingerprint = 0;
  for (Group& group : groups_) {
    if (!group.is_output()) continue;
    fetch(group);
    fingerprint = 31 * fingerprint + fingerprint_of(host_view(group.tensors.front()), device_.host_threads());
  }
  return fingerprint;
}

/// The padding is poison, so the storage has only as many other bytes as its tensors have.
bool CaseTensors::padding_is_damaged(const Group& group) const {
  if (group.tensors.front().packed.empty()) return false;
  std::int64_t in_tensors = 0;
  for (const Held& held : group.tensors) {
    const auto* const bytes = static_cast<const std::uint8_t*>(host_view(held).data);
    const std::int64_t size = byte_size(host_view(held));
    in_tensors += size - std::count(bytes, bytes + size, Storage::poison);
  }
  return group.storage.bytes_in_use() != in_tensors;
}

std::vector<std::string> CaseTensors::find_damage() {
  std::vector<std::string> reasons;
  for (Group& group : groups_) {
    const std::string_view first = group.tensors.front().place.spec.name;
    if (!group.is_output()) {
      fetch(group);
      for (const Held& held : group.tensors) {
        if (fingerprint_of(host_view(held), device_.host_threads()) != held.fingerprint)
          reasons.push_back(fmt::format("it changed its input {}", held.place.spec.name));
      }
      if (padding_is_damaged(group)) reasons.push_back(fmt::format("it wrote between the rows of {}", first));
    }
    if (group.storage.guard_is_damaged(false))
      reasons.push_back(fmt::format("it wrote before the start of {}", first));
    if (group.storage.guard_is_damaged(true))
      reasons.push_back(fmt::format("it wrote past the end of {}", group.tensors.back().place.spec.name));
  }
  return reasons;
}

}  // namespace sdpa
