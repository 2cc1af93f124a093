#include "core/encodings/safetensors.hpp"
#include "fuzz/fuzzer.hpp"
#include "support/hash.hpp"

void read_input(const std::string& bytes) {
  const sdpa::Safetensors file(bytes, "input");
  // Touches every byte that the index points to.
  sdpa::Hash hash;
  for (const std::string& name : file.names()) hash.add(file.find(name)->bytes);
  [[maybe_unused]] const volatile std::uint64_t kept = hash.value();
}
