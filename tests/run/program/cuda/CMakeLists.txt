if(NOT SDPA_HAS_CUDA OR SDPA_SANITIZE)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/emulator/emulate.cmake)

add_library(emulated_binding MODULE EXCLUDE_FROM_ALL)
target_link_libraries(emulated_binding PRIVATE sdpa_binding)
sdpa_emulate(emulated_binding)
add_dependencies(tests emulated_binding)
