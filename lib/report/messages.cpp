#include "report/messages.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "core/encodings/json.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace sdpa {
namespace {

int message_channel = -1;

void send_message(const char* kind, const Json& content) {
  write_all(message_channel, dump_json({{kind, content}}) + '\n');
}

void tell(const char* kind, std::string_view heading, std::string_view text) {
  if (has_message_channel()) return send_message(kind, text);
  write_all(STDERR_FILENO, fmt::format("{}{}\n", heading, text));
}

}  // namespace

void open_message_channel() {
  constexpr const char* variable = "SDPA_MESSAGE_DESCRIPTOR";
  const char* const value = std::getenv(variable);
  if (value == nullptr) return;
  const auto descriptor = static_cast<int>(parse_integer(value).value_or(-1));
  unsetenv(variable);
  if (fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0) message_channel = descriptor;
}

bool has_message_channel() { return message_channel >= 0; }

void note(std::string_view text) { tell("note", "", text); }
void warn(std::string_view text) { tell("warning", "warning: ", text); }
void report_error(std::string_view text) { tell("error", "error: ", text); }

void send_progress(double fraction, std::optional<double> seconds_left, std::string_view label) {
  send_message("progress", {{"label", label},
                            {"fraction", fraction},
                            {"seconds_left", seconds_left ? Json(*seconds_left) : Json()}});
}

}  // namespace sdpa
