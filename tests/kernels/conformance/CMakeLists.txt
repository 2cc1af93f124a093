# Objects, so that the same suite can be linked against the emulated GPU. SDPA_TEST_DEVICE=cuda picks the device.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sdpa_conformance OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(sdpa_conformance PRIVATE -O0)
set_target_properties(sdpa_conformance PROPERTIES UNITY_BUILD ON)
target_link_libraries(sdpa_conformance PUBLIC Catch2::Catch2WithMain sdpa_backends sdpa_device sdpa_inputs
                                              sdpa_probes sdpa_reference)

add_executable(test_conformance EXCLUDE_FROM_ALL)
target_link_libraries(test_conformance PRIVATE sdpa_conformance)
add_dependencies(tests test_conformance)
add_test(NAME conformance COMMAND test_conformance)
# The longest suite starts first.
set_tests_properties(conformance PROPERTIES COST 2)
