// How the user's Python becomes a worker.
#pragma once

#include <string>
#include <vector>

namespace sdpa {

/// Throws an InputError unless it is a program, here or on PATH. A venv's or conda prefix's folder will do.
std::string find_python(const std::string& given);

/// `backend` is a peer's name, or a file or module, a function and serve.py's options. An empty `python` is
/// the python3 on PATH. Throws Unsupported if there is none, or the worker's files are missing.
std::vector<std::string> python_command(const std::string& python, const std::vector<std::string>& backend);

}  // namespace sdpa
