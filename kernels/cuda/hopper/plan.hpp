// The host's choices for one call of the Hopper kernel. None of them touches the GPU.
#pragma once

#include "kernels/cuda/hopper/arguments.hpp"

namespace sdpa::kernels::cuda::hopper {

/// The row of `width_table` for the shape: the last, if no other holds it.
std::size_t find_widths(const Shape& shape);

/// The row of `tile_table` for the shape with this name, or its default for an empty name.
std::optional<std::size_t> find_tiles(const Shape& shape, std::string_view name);

/// Without `taken`, which lies in the workspace.
Schedule plan_schedule(const Shape& shape, const TileChoice& tiles, const Gpu& gpu);

/// Whether tasks may differ in length, so that blocks must take them as they become free.
bool needs_queue(const Shape& shape, const Schedule& schedule, const Gpu& gpu);

}  // namespace sdpa::kernels::cuda::hopper
