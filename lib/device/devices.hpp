#pragma once

#include "core/device.hpp"

namespace sdpa {

/// `host_threads` must outlive the device. Throws an InputError if it cannot be used.
std::unique_ptr<Device> open_device(DeviceId id, ThreadPool& host_threads,
                                    std::optional<void*> stream = std::nullopt);

}  // namespace sdpa
