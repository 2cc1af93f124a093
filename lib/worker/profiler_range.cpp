#include "worker/profiler_range.hpp"

#include <nvtx3/nvToolsExt.h>

namespace sdpa {

ProfilerRange::ProfilerRange(const std::string& name) { nvtxRangePushA(name.c_str()); }

ProfilerRange::~ProfilerRange() { nvtxRangePop(); }

}  // namespace sdpa
