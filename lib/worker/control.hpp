// A fixed workload whose time says how fast the machine is just now. `compare` sets its times in two runs
// against each other, so the work must never change.
#pragma once

#include <optional>

#include "core/device.hpp"

namespace sdpa {

/// The median of a few calls, in milliseconds; in all about a fiftieth of `beside_ms`, the time just spent on
/// samples. Empty if a backend's threads never rest: they would slow the control, and so excuse that backend.
std::optional<double> time_control(ThreadPool& threads, double beside_ms);

}  // namespace sdpa
