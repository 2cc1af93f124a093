# Builds the sweep files of configs/ into a target, as the list that sweep/presets.hpp declares.
function(sdpa_embed_presets target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.json)
  list(FILTER files EXCLUDE REGEX "\\.schema\\.json$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ ${file} text)
    string(APPEND entries "      {\"${name}\", R\"json(${text})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT presets.cpp @ONLY CONTENT [[
#include "sweep/presets.hpp"

const std::vector<sdpa::Preset>& sdpa::presets() {
  static const std::vector<Preset> all{
@entries@  };
  return all;
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/presets.cpp)
endfunction()
