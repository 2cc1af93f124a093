# Only Boost's headers are used, and not every package of them has a CMake configuration.
find_path(SDPA_BOOST_INCLUDE boost/math/distributions/students_t.hpp REQUIRED)
sdpa_library(statistics PUBLIC sdpa_support)
set_source_files_properties(student.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(sdpa_statistics SYSTEM PRIVATE ${SDPA_BOOST_INCLUDE})
