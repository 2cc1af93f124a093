# CMake's initial cache when pip builds: what scripts/setup and the default preset do for build/.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
# pip isolates its build through PYTHONPATH, which would reach the Python that installs the tools.
execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH "PATH=$ENV{PATH}:${python_folder}"
                        bash ${root}/scripts/lib/wheel_tools.sh
                OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" answer "${answer}")
list(POP_FRONT answer deps nvcc)

set(tools ${deps}/build)
set(ENV{PATH} "${tools}/bin:$ENV{PATH}")
set(SDPA_BUNDLE_FROM ${tools} CACHE PATH "")
set(CMAKE_PREFIX_PATH ${tools} CACHE PATH "" FORCE)
set(CMAKE_C_COMPILER ${tools}/bin/gcc CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${tools}/bin/g++ CACHE FILEPATH "")

set(cache ${deps}/ccache)
if(DEFINED ENV{CCACHE_DIR})
  set(cache $ENV{CCACHE_DIR})
endif()
foreach(language CXX CUDA)
  set(CMAKE_${language}_COMPILER_LAUNCHER ${tools}/bin/ccache cache_dir=${cache} base_dir=${root} hash_dir=false
      CACHE STRING "")
endforeach()

if(nvcc)
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "")
else()
  set(SDPA_CUDA OFF CACHE BOOL "")
endif()
