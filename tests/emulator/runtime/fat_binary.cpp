#include "emulator/runtime/fat_binary.hpp"

#include <fatbinary_section.h>

#include <cstdint>

#include "emulator/machine/fault.hpp"

namespace sdpa::emulator {
namespace {

// NVIDIA does not publish these two; they are as nvcc writes them, as far as they are needed.
struct Header {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t payload_bytes;
};

struct Entry {
  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t payload_bytes;
  std::uint32_t compressed_bytes, options_offset, code_version, architecture;
};

constexpr std::uint16_t ptx_kind = 1;

}  // namespace

EmbeddedPtx find_ptx(const void* registered) {
  const auto* const header =
      reinterpret_cast<const Header*>(static_cast<const __fatBinC_Wrapper_t*>(registered)->data);
  const char* next = reinterpret_cast<const char*>(header) + header->header_bytes;
  const char* const end = next + header->payload_bytes;
  EmbeddedPtx oldest;
  while (next < end) {
    const auto* const entry = reinterpret_cast<const Entry*>(next);
    const std::string_view payload(next + entry->header_bytes, entry->payload_bytes);
    next += entry->header_bytes + entry->payload_bytes;
    if (entry->kind != ptx_kind || entry->compressed_bytes != 0) continue;
    const auto architecture = static_cast<int>(entry->architecture);
    if (oldest.text.empty() || architecture < oldest.architecture) {
      oldest = {payload.substr(0, payload.find('\0')), architecture};
    }
  }
  if (oldest.text.empty()) {
    throw Fault("no PTX", "build with --no-compress, and for an architecture that is not marked -real");
  }
  return oldest;
}

}  // namespace sdpa::emulator
