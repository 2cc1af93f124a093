// What `try` prints.
#pragma once

#include "report/style.hpp"
#include "run/program/tryout.hpp"

namespace sdpa {

std::string tryout_table(const Tryout& tryout, TerminalStyle style);
std::string tryout_markdown(const Tryout& tryout);
std::string tryout_json(const Tryout& tryout);
/// Why figures are missing, and which calls were left. They may quote the program's errors, so they are no
/// part of a report.
std::vector<std::string> tryout_notes(const Tryout& tryout);

}  // namespace sdpa
