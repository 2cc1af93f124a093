#include "run/contenders/cupti_of_python.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "support/spawn.hpp"

namespace sdpa {
namespace {

/// NVIDIA's wheels for CUDA 12 and for later ones, and a conda environment.
constexpr const char* print_folders = R"(
import glob, os, sys
patterns = [glob.escape(path) + "/nvidia/*/lib" for path in sys.path if path] + [glob.escape(sys.prefix) + "/lib"]
print(":".join(os.path.dirname(file) for pattern in patterns for file in glob.glob(pattern + "/libcupti.so.*")))
)";

}  // namespace

void offer_cupti_of(const std::string& python) {
  const std::string folders = output_of({python.empty() ? "python3" : python, "-c", print_folders}).text;
  const char* const given = std::getenv("SDPA_CUPTI_PATH");
  setenv("SDPA_CUPTI_PATH", fmt::format("{}:{}", given != nullptr ? given : "", folders).c_str(), 1);
}

}  // namespace sdpa
