#pragma once

#include <string_view>

namespace sdpa::emulator {

struct EmbeddedPtx {
  std::string_view text;
  int architecture = 0;
};

/// The PTX for the oldest architecture in what nvcc registers. Throws a Fault if there is none that can be
/// read.
EmbeddedPtx find_ptx(const void* registered);

}  // namespace sdpa::emulator
