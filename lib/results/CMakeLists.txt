# Only Boost's headers are used, and not every package of them has a CMake configuration.
find_path(SDPA_BOOST_INCLUDE boost/math/distributions/students_t.hpp REQUIRED)
sdpa_library(results PUBLIC sdpa_core sdpa_io)
target_include_directories(sdpa_results SYSTEM PRIVATE ${SDPA_BOOST_INCLUDE})
set_source_files_properties(provenance.cpp PROPERTIES COMPILE_DEFINITIONS SDPA_VERSION="${PROJECT_VERSION}")
