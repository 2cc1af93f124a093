#pragma once

namespace sdpa::test {

/// Launches a kernel with PTX for 75, 80 and 90, which writes the one that it was compiled for.
void write_architecture(int* on_device);

}  // namespace sdpa::test
