#pragma once

#include "core/device.hpp"

namespace sdpa {

std::unique_ptr<Device> open_cpu_device(ThreadPool& threads);

}  // namespace sdpa
