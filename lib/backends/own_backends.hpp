// Our backends, listed in one place.
#pragma once

#include "core/implementation.hpp"
#include "sdpa/sdpa.hpp"

namespace sdpa {

class Launcher;

const Implementation& implementation_of(Backend backend);

/// Why the one of this name can run nothing on this device, if that is so.
std::optional<std::string> why_own_backend_cannot_run(std::string_view name, const Device& device);

/// flash, efficient, math, auto, and then flash:atomic and flash:hopper, which auto never picks.
const std::vector<const Implementation*>& own_backends();
/// Null if none of ours has that name. It may also be flash:hopper[tiles=NAME].
const Implementation* find_own_backend(std::string_view name);

/// For a caller that keeps the memory between the passes itself. `own` is one of ours, but not auto.
std::unique_ptr<Launcher> launcher_of(const Implementation& own, const Device& device);

}  // namespace sdpa
