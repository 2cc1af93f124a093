add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")

# Most of a file's time to compile goes on templates that its neighbours use too, so the files of a target with
# UNITY_BUILD are compiled as one. Private names must then differ within a folder.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# Relative paths let two checkouts share a compiler cache.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

# sdpa_library(NAME [PUBLIC targets...] [PRIVATE targets...] [EXCLUDE regex])
# Makes the sources of the current folder into the static library sdpa_NAME.
function(sdpa_library name)
  cmake_parse_arguments(arg "" "EXCLUDE" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  add_library(sdpa_${name} STATIC ${sources})
  set_target_properties(sdpa_${name} PROPERTIES UNITY_BUILD ON)
  target_link_libraries(sdpa_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Adds each folder below the current one that has a CMakeLists.txt, but for those named.
function(sdpa_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(NOT name IN_LIST ARGN)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# What the program loads at run time goes here; see support/resources.hpp. It depends on this target.
set(SDPA_RESOURCES ${PROJECT_BINARY_DIR}/lib/sdpa-bench)
add_custom_target(sdpa_resources ALL)
