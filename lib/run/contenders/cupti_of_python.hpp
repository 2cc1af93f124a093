#pragma once

#include <string>

namespace sdpa {

/// Adds to SDPA_CUPTI_PATH the folders in which an interpreter's packages would have CUPTI, so that the copy
/// that comes with PyTorch serves every worker. An empty name means python3, which need not exist.
void offer_cupti_of(const std::string& python);

}  // namespace sdpa
