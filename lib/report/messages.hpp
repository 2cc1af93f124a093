// All that the program says beside its output: text on standard error, or data for the Python package.
#pragma once

#include <optional>
#include <string_view>

namespace sdpa {

/// If SDPA_MESSAGE_DESCRIPTOR names an open file, each later message goes there as one line of JSON:
/// {"note": TEXT}, {"warning": TEXT}, {"error": TEXT} or {"progress": {"label", "fraction", "seconds_left"}}.
/// No child process inherits the variable or the file. Call it before starting a thread.
void open_message_channel();
bool has_message_channel();

void note(std::string_view text);
void warn(std::string_view text);
void report_error(std::string_view text);
/// Only for the channel; see ProgressBar.
void send_progress(double fraction, std::optional<double> seconds_left, std::string_view label);

}  // namespace sdpa
