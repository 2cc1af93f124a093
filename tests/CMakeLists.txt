find_package(Catch2 3 REQUIRED)
set(SDPA_TEST_PREFIX "" CACHE PATH "The environment of scripts/deps/test.txt")
add_custom_target(tests)

# sdpa_test(NAME targets...): the sources of the current folder as the Catch2 suite NAME.
function(sdpa_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(test_${name} PRIVATE Catch2::Catch2WithMain ${ARGN})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(test_${name} PRIVATE SDPA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Tests spend their time in the libraries, and compile twice as fast unoptimised.
  target_compile_options(test_${name} PRIVATE -O0)
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ON)
  add_dependencies(tests test_${name})
  add_test(NAME ${name} COMMAND test_${name})
  # Started first, since the longest suites are among these and would leave cores idle at the end.
  set_tests_properties(${name} PROPERTIES COST 1)
endfunction()

sdpa_add_subdirectories()

# A suite that ran nothing exits with this code. That is a failure, except where it is allowed below.
set(ran_nothing 77)
option(SDPA_REQUIRE_CUDA_TESTS "Fail if there is no nvcc to build the CUDA suites" OFF)
if(NOT SDPA_HAS_CUDA)
  add_test(NAME cuda_suites COMMAND sh -c "echo The CUDA suites need nvcc: scripts/setup --cuda-toolkit; exit ${ran_nothing}")
  if(NOT SDPA_REQUIRE_CUDA_TESTS)
    set_tests_properties(cuda_suites PROPERTIES SKIP_RETURN_CODE ${ran_nothing})
  endif()
endif()

# Each Python test file is a suite of its own, so that they run side by side.
file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS python_tests)
  add_test(NAME ${file} COMMAND ${SDPA_TEST_PREFIX}/bin/python -m pytest -q -p no:cacheprovider ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${file} PROPERTIES ENVIRONMENT "SDPA_BUILD=${PROJECT_BINARY_DIR}")
  if(SDPA_SANITIZE OR file MATCHES "/installed/" OR (file MATCHES "/cuda/" AND NOT SDPA_HAS_CUDA))
    set_tests_properties(${file} PROPERTIES SKIP_RETURN_CODE ${ran_nothing})
  endif()
endforeach()
set_tests_properties(docs/test_commands.py PROPERTIES COST 2)
