// Which release wrote a file, and which kernel made a row.
#pragma once

#include <string>

namespace sdpa {

/// Whether a version such as "0.10.1" comes after this program's.
bool is_newer_release(const std::string& version);
/// "written by sdpa-bench 0.2.0, and this is 0.1.0; upgrade".
std::string upgrade_advice(const std::string& version);

/// For a message. An empty implementation is a backend that was not available.
std::string implementation_change(const std::string& backend, const std::string& before,
                                  const std::string& after);

}  // namespace sdpa
