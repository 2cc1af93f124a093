# The style sheet and the script are files of their own kind, compiled in as text.
file(READ page.css SDPA_PAGE_CSS)
file(READ page.js SDPA_PAGE_JS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.css page.js)
configure_file(page_assets.hpp.in page_assets.hpp @ONLY)

sdpa_library(html PUBLIC sdpa_charts)
target_include_directories(sdpa_html SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
