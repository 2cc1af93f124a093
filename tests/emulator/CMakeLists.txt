if(NOT SDPA_HAS_CUDA)
  return()
endif()
include(emulate.cmake)

# Shared, so that the stand-in cuBLAS, which is loaded at run time, sees the same device memory.
file(GLOB sources CONFIGURE_DEPENDS ptx/*.cpp machine/*.cpp instructions/*.cpp runtime/*.cpp)
add_library(sdpa_emulator SHARED EXCLUDE_FROM_ALL ${sources})
target_include_directories(sdpa_emulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(sdpa_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(sdpa_emulator PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math
                                             -fno-semantic-interposition)
target_link_options(sdpa_emulator PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(sdpa_emulator PROPERTIES CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)
file(STRINGS /proc/cpuinfo has_avx2 REGEX " avx2 " LIMIT_COUNT 1)
if(has_avx2)
  target_compile_options(sdpa_emulator PRIVATE -mavx2 -mfma -mf16c)
endif()

# Only these, so that the other headers of the test environment hide none of the build's.
set(test_headers ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${test_headers})
foreach(name cblas.h openblas_config.h cutlass cute)
  file(CREATE_LINK ${SDPA_TEST_PREFIX}/include/${name} ${test_headers}/${name} SYMBOLIC)
endforeach()

add_library(sdpa_emulated_cublas SHARED EXCLUDE_FROM_ALL cublas/cublas.cpp)
target_link_libraries(sdpa_emulated_cublas PRIVATE sdpa_emulator ${SDPA_TEST_PREFIX}/lib/libopenblas.so)
target_include_directories(sdpa_emulated_cublas SYSTEM PRIVATE ${test_headers})
set_target_properties(sdpa_emulated_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION ${CUDAToolkit_VERSION_MAJOR}
                                                      CXX_VISIBILITY_PRESET default)

add_executable(sdpa-bench-emulated EXCLUDE_FROM_ALL)
target_link_libraries(sdpa-bench-emulated PRIVATE sdpa_app)
set_target_properties(sdpa-bench-emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
sdpa_emulate(sdpa-bench-emulated)
add_dependencies(tests sdpa-bench-emulated)

sdpa_add_subdirectories()
