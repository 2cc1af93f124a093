// Draws SVG. All text is escaped here. Styles are attributes, which every viewer and converter honours.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sdpa::charts {

constexpr std::string_view ink = "#1c2430";
constexpr std::string_view soft_ink = "#5d6877";
constexpr std::string_view grid_ink = "#e4e8ee";
constexpr std::string_view alarm_ink = "#b3261e";
constexpr std::string_view paper = "#ffffff";

struct Spot {
  double x;
  double y;
};

struct Paint {
  std::string_view fill = "none";
  std::string_view stroke;
  double width = 1;
  double opacity = 1;
  std::string_view dashes;
};

enum class Anchor : std::uint8_t { start, middle, end };

struct Font {
  double size = 12;
  std::string_view colour = ink;
  Anchor anchor = Anchor::start;
  bool bold = false;
};

/// A little more than Helvetica or Arial needs, as no viewer's font can be measured from here.
double text_width(std::string_view text, const Font& font);
/// Cut, with an ellipsis, to fit.
std::string fit_text(std::string_view text, const Font& font, double width);
/// Broken at spaces; the last line is cut to fit.
std::vector<std::string> wrap_text(std::string_view text, const Font& font, double width,
                                   std::size_t most_lines);

class Svg {
 public:
  /// `at.y` is the middle of the letters.
  void text(Spot at, std::string_view text, const Font& font);
  void line(const std::vector<Spot>& spots, const Paint& paint);
  void polygon(const std::vector<Spot>& spots, const Paint& paint);
  void rectangle(Spot corner, double width, double height, const Paint& paint);
  void circle(Spot centre, double radius, const Paint& paint);
  /// What is drawn between these two shows `text` under the pointer.
  void begin_tip(std::string_view text);
  void end_tip();

  std::string finish(double width, double height, std::string_view title) const;

 private:
  std::string body_;
};

}  // namespace sdpa::charts
