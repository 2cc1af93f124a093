// A user's program, run as if they had started it themselves.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sdpa {

struct ProgramEnding {
  int code = 0;  ///< As a shell gives it: 128 and the number of a signal that ended the program.
  bool was_interrupted = false;
};

/// It shares our terminal, and gets the signals that are sent to us. If we are killed, so are all its
/// processes, and `clean_up` runs. `descriptors` is as for spawn. Only for a process with one thread.
ProgramEnding run_in_foreground(const std::vector<std::string>& command,
                                const std::map<int, int>& descriptors, const std::function<void()>& clean_up);

}  // namespace sdpa
