// A problem's tensors on a device, between guard bytes, with a view of them on the host.
#pragma once

#include "core/device.hpp"
#include "core/tensors.hpp"
#include "inputs/storage.hpp"

namespace sdpa {

class CaseTensors {
 public:
  /// Every byte starts as 0xff, which is NaN in each floating type. Throws as Storage does.
  CaseTensors(const Problem& problem, Device& device);

  const Tensors& on_device() const { return device_views_; }
  /// Packed, whatever the view. On the CPU, a tensor that the view leaves packed is the same memory.
  const Tensors& on_host() const { return host_views_; }

  /// Makes the host's inputs the device's, and remembers them for `find_damage`.
  void send_inputs();
  /// Of the inputs as they were last sent.
  std::uint64_t input_fingerprint() const;
  /// Brings the outputs to the host, and returns a fingerprint of them.
  std::uint64_t fetch_outputs();
  /// A reason for each input that has changed and each guard that was written to.
  std::vector<std::string> find_damage();

 private:
  struct Held {
    Placement place;
    /// The host's packed copy, if the device's is not packed.
    std::vector<std::uint64_t> packed;
    std::uint64_t fingerprint = 0;
  };
  struct Group {
    Storage storage;
    std::vector<Held> tensors;

    bool is_output() const { return tensors.front().place.spec.is_output; }
  };

  const TensorView& host_view(const Held& held) const { return host_views_.*held.place.spec.member; }
  void fetch(Group& group);
  bool padding_is_damaged(const Group& group) const;

  Device& device_;
  std::vector<Group> groups_;
  Tensors device_views_;
  Tensors host_views_;
};

}  // namespace sdpa
