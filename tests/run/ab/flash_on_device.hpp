// Our flash kernel as the calibration plugins call it. Each device has a file that defines these.
#pragma once

#include "kernels/common/params.hpp"
#include "sdpa/plugin.h"

#pragma GCC visibility push(default)
namespace sdpa::test {

/// The device, and the dtypes that it has besides the half types.
std::uint64_t flash_features();
std::int64_t flash_workspace(const kernels::Shape& shape, const SdpaContext& context);
void flash_forward(const kernels::ForwardParams& params, void* workspace, const SdpaContext& context);

}  // namespace sdpa::test
#pragma GCC visibility pop
