set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cpp)
set(options "${CMAKE_BUILD_TYPE}, no CUDA")
if(SDPA_HAS_CUDA)
  string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
  set(options "${CMAKE_BUILD_TYPE}, CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}")
endif()
add_custom_target(sdpa_build_info BYPRODUCTS ${build_info} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${build_info} -DVERSION=${PROJECT_VERSION}
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" "-DOPTIONS=${options}"
          -P ${PROJECT_SOURCE_DIR}/cmake/build_info.cmake)

sdpa_library(run PUBLIC sdpa_backends sdpa_compare sdpa_peers sdpa_contenders sdpa_sweep)
target_sources(sdpa_run PRIVATE ${build_info})
set_source_files_properties(${build_info} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
sdpa_add_subdirectories()
