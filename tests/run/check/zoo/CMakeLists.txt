add_library(zoo MODULE EXCLUDE_FROM_ALL zoo.cpp)
target_link_libraries(zoo PRIVATE sdpa_plugin_header)
add_dependencies(tests zoo)
