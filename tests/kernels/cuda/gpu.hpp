#pragma once

#include "device/devices.hpp"

namespace sdpa::test {

inline Device& emulated_gpu() {
  static ThreadPool pool(1);
  static const std::unique_ptr<Device> device = open_device({DeviceKind::cuda}, pool);
  return *device;
}

}  // namespace sdpa::test
