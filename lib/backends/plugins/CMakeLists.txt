# All that a plugin needs.
add_library(sdpa_plugin_header INTERFACE)
target_include_directories(sdpa_plugin_header INTERFACE ${PROJECT_SOURCE_DIR}/lib/include)
target_link_libraries(sdpa_plugin_header INTERFACE dlpack::dlpack)

sdpa_library(plugins PUBLIC sdpa_core sdpa_plugin_header PRIVATE ${CMAKE_DL_LIBS})
