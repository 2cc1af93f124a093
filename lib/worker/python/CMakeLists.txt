# An interpreter cannot load a library that needs a sanitizer's runtime.
if(SDPA_SANITIZE)
  return()
endif()

# The harness as a library for the user's interpreter. It must bring nothing that PyTorch or another
# library could bind to in place of its own: only our own entry points, and no shared C++ library.
add_library(sdpa_python_worker MODULE worker_library.cpp static_fmt.cpp)
target_link_libraries(sdpa_python_worker PRIVATE sdpa_binding sdpa_plugins sdpa_worker)
target_link_options(sdpa_python_worker PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sdpa_python_worker PROPERTIES OUTPUT_NAME sdpa_worker LIBRARY_OUTPUT_DIRECTORY ${SDPA_RESOURCES}/python
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(sdpa_resources sdpa_python_worker)
