sdpa_library(peers PUBLIC sdpa_plugins)

set(adapters ${PROJECT_SOURCE_DIR}/lib/python/sdpa_peers/adapters.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${adapters})
file(STRINGS ${adapters} names REGEX "^[a-z]")
list(TRANSFORM names REPLACE "^([^ ]+) .*" "\"\\1\"")
list(JOIN names "," names)
target_compile_definitions(sdpa_peers PRIVATE SDPA_PYTHON_PEERS=${names})
