// Text on a terminal: its colours and its width.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sdpa {

struct TerminalStyle {
  bool colour = false;
  int width = 120;
};

/// Colour only on a terminal, and not under NO_COLOR. COLUMNS overrides the width.
TerminalStyle style_of(int descriptor);

enum class Tone : std::uint8_t { plain, strong, faint, good, warning, bad };

/// The text made printable, in its colour.
std::string paint(std::string_view text, Tone tone, TerminalStyle style);

/// The columns that printable UTF-8 takes.
int display_width(std::string_view text);
/// Printable, and at most `width` columns wide, with an ellipsis where it was cut.
std::string shorten(std::string_view text, int width);
/// Printable lines of at most `width` columns, broken at spaces where possible. There is at least one.
std::vector<std::string> wrap(std::string_view text, int width);
/// Wrapped, indented and painted, with a newline after each line.
std::string paragraph(std::string_view text, Tone tone, TerminalStyle style, int indent = 0);

}  // namespace sdpa
