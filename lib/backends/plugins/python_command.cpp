#include "backends/plugins/python_command.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "support/errors.hpp"
#include "support/resources.hpp"

namespace sdpa {
namespace {

bool is_program(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

bool is_on_path(const std::string& name) {
  const char* const path = std::getenv("PATH");
  for (const std::filesystem::path folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    if (is_program(folder / name)) return true;
  }
  return false;
}

}  // namespace

std::string find_python(const std::string& given) {
  // First, since a folder may be named as a program is: env.
  if (!given.empty() && is_program(given + "/bin/python")) return given + "/bin/python";
  if (given.find('/') != std::string::npos ? is_program(given) : is_on_path(given)) return given;
  throw InputError(fmt::format("{} is not a program that can be run", in_quotes(given)));
}

std::vector<std::string> python_command(const std::string& python, const std::vector<std::string>& backend) {
  const auto script = resource_path("python/serve.py");
  const auto library = resource_path("python/libsdpa_worker.so");
  if (!script || !library)
    throw Unsupported({"lib/sdpa-bench/python is missing beside this program; build or install it again"});
  if (python.empty() && !is_on_path("python3"))
    throw Unsupported({"there is no python3 on PATH: install Python, or name an interpreter with --python"});
  std::vector<std::string> command{python.empty() ? "python3" : python, *script, *library};
  command.insert(command.end(), backend.begin(), backend.end());
  return command;
}

}  // namespace sdpa
