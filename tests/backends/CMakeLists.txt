sdpa_test(library sdpa::sdpa)

# The example, against the shared library that is installed. That has its own C++ runtime, which ASan cannot follow.
if(NOT SDPA_SANITIZE)
  add_executable(consumer EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/consumer/main.cpp)
  target_link_libraries(consumer PRIVATE sdpa)
  target_include_directories(consumer PRIVATE ${PROJECT_SOURCE_DIR}/lib/include)
  add_dependencies(tests consumer)
  add_test(NAME consumer COMMAND consumer)
  set_tests_properties(consumer PROPERTIES PASS_REGULAR_EXPRESSION "^flash: 2 3 5\n.*float32 scores would overflow")
endif()
sdpa_add_subdirectories()
