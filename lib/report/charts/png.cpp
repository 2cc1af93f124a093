#include "report/charts/png.hpp"

#include <fmt/format.h>
#include "core/encodings/safetensors.hpp"
#include "support/errors.hpp"
#include "support/resources.hpp"
#include "support/scratch_folder.hpp"
#include "support/spawn.hpp"

namespace sdpa::charts {

std::string png_of(const std::string& svg) {
  // Drawing takes 16 bytes for each pixel, and few viewers open a taller image.
  constexpr double zoom = 2;
  constexpr double most_pixels = 16384;
  const std::string_view height_key = " height=\"";
  if (const double height = zoom * std::strtod(&svg.at(svg.find(height_key) + height_key.size()), nullptr);
      height > most_pixels) {
    throw InputError(
        fmt::format("the PNG would be {:.0f} pixels high, and the limit is {}; choose fewer cases with "
                    "--filter, or write .svg",
                    height, most_pixels));
  }
  const auto tools = resource_path("png");
  if (!tools)
    throw InputError("this build has no resvg, which draws PNG: write .svg, or build with scripts/setup");
  const ScratchFolder scratch;
  const std::filesystem::path source = scratch.path() / "chart.svg";
  const std::filesystem::path image = scratch.path() / "chart.png";
  replace_file(source, svg);
  // A font of our own, since a CI machine may have none.
  const CommandOutput output = output_of({*tools / "resvg", "--zoom", fmt::to_string(zoom), "--use-fonts-dir",
                                          *tools, "--sans-serif-family", "Roboto", source, image});
  if (!exists(image)) throw InputError("resvg could not draw the chart: " + printable(output.errors));
  return std::string(MappedFile(image).bytes());
}

}  // namespace sdpa::charts
