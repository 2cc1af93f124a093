find_package(dnnl 3.9 CONFIG QUIET)
if(NOT dnnl_FOUND)
  message(NOTICE "oneDNN 3.9 or later was not found, so the onednn backend will be unavailable")
  return()
endif()

# A plugin like any user's: it knows plugin.h and nothing else of ours.
add_library(sdpa_onednn MODULE graph.cpp attention.cpp forms.cpp plugin.cpp)
target_link_libraries(sdpa_onednn PRIVATE sdpa_plugin_header DNNL::dnnl)
target_compile_definitions(sdpa_onednn PRIVATE
                           SDPA_ONEDNN_TAKES_SCRATCHPAD=$<VERSION_GREATER_EQUAL:${dnnl_VERSION},3.13>)
set_target_properties(sdpa_onednn PROPERTIES PREFIX "" OUTPUT_NAME onednn LIBRARY_OUTPUT_DIRECTORY ${SDPA_RESOURCES})
add_dependencies(sdpa_resources sdpa_onednn)
