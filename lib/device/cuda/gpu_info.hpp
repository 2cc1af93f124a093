#pragma once

#include "core/device.hpp"

namespace sdpa {

DeviceInfo read_gpu_info(int index);

/// "13.0" for 13000.
std::string cuda_version_text(int version);

}  // namespace sdpa
