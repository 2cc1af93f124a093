find_package(CLI11 REQUIRED)

# Objects and not an archive: nothing refers to a command's file, so the linker would drop it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
add_library(sdpa_app OBJECT ${sources})
target_include_directories(sdpa_app PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sdpa_app PRIVATE CLI11::CLI11)
target_link_libraries(sdpa_app PUBLIC sdpa_check sdpa_html sdpa_program sdpa_run)
target_compile_options(sdpa_app PRIVATE -Og)
set_target_properties(sdpa_app PROPERTIES UNITY_BUILD ON)
# Argument parsing takes no measurable time, and a third as long to compile unoptimised.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(sdpa-bench)
target_link_libraries(sdpa-bench PRIVATE sdpa_app)
set_target_properties(sdpa-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(sdpa-bench sdpa_resources)

sdpa_add_subdirectories()
