# Objects and not an archive: only Python refers to the entry points, so the linker would drop them.
add_library(sdpa_binding OBJECT cache.cpp call.cpp entry_points.cpp kernels.cpp)
target_link_libraries(sdpa_binding PUBLIC sdpa_backends sdpa_device sdpa_inputs sdpa_plugins sdpa_kernels_common)
set_target_properties(sdpa_binding PROPERTIES UNITY_BUILD ON)
