#include "core/work.hpp"
#include "fuzz/fuzzer.hpp"
#include "support/files.hpp"
#include "sweep/read_sweep.hpp"

void read_input(const std::string& bytes) {
  for (const sdpa::Case& item : sdpa::parse_sweep(sdpa::decode_text(bytes, "input"), "input", ".").cases) {
    // A case that the reader lets through must have sizes that can be worked with.
    if (!(sdpa::tensor_bytes(item.problem) > 0 && sdpa::bytes_moved(item.problem) > 0))
      throw std::logic_error("size");
  }
}
