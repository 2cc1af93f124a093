#pragma once

#include "device/cuda/event_timer.hpp"

namespace sdpa {

/// Events on a CUDA device's stream. For a cold cache it allocates twice the size of L2.
std::unique_ptr<TimedStream> open_timed_stream(Device& device, CacheMode cache);

}  // namespace sdpa
