// The other libraries that we have adapters for.
#pragma once

#include "core/implementation.hpp"

namespace sdpa {

/// Those of sdpa_peers, which run in the user's Python.
const std::vector<std::string>& python_backend_names();

/// Throws Unsupported, with what to install.
std::shared_ptr<const Implementation> load_onednn(Device& device);

}  // namespace sdpa
