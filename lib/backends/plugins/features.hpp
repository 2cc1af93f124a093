// Between a Problem and the feature bits of plugin.h.
#pragma once

#include <string>
#include <vector>

#include "core/problem.hpp"
#include "sdpa/tensor.hpp"

namespace sdpa {

/// The bit of K's or V's type; zero if that is q's.
std::uint64_t cache_feature(const Problem& problem, DType cache);

/// Where both causal corners are the same, it takes the one that is `offered`.
std::uint64_t needed_features(const Problem& problem, DeviceId device, std::uint64_t offered);

/// A reason for each feature that is needed and not offered, and for a dtype or a field that has no feature.
std::vector<std::string> missing_features(const Problem& problem, DeviceId device, std::uint64_t offered);

/// Whether one of those reasons is for the device.
bool refuses_device(const std::vector<std::string>& reasons);

}  // namespace sdpa
