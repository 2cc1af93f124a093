# Run at install time: the completion scripts, then the libraries that only the build's environment has.
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
cmake_path(ABSOLUTE_PATH home BASE_DIRECTORY "${prefix}")

function(install_completion shell folder name)
  file(MAKE_DIRECTORY "${prefix}/share/${folder}")
  execute_process(COMMAND "${program}" completion ${shell} OUTPUT_FILE "${prefix}/share/${folder}/${name}"
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()
install_completion(bash bash-completion/completions sdpa-bench)
install_completion(zsh zsh/site-functions _sdpa-bench)

if(NOT bundle_from)
  return()
endif()

set(private "${home}/lib/sdpa-bench")
cmake_path(GET program PARENT_PATH build)
file(GLOB plugins RELATIVE "${build}/lib/sdpa-bench" "${build}/lib/sdpa-bench/*.so")
list(TRANSFORM plugins PREPEND "${build}/lib/sdpa-bench/" OUTPUT_VARIABLE built_plugins)
execute_process(COMMAND ldd "${program}" "${build}/sdpa-gbench" ${built_plugins} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> /[^\n]* \\(0x" needed "${listing}")
list(TRANSFORM needed REPLACE "^=> (.*) \\(0x$" "\\1")
list(REMOVE_DUPLICATES needed)
file(REAL_PATH "${bundle_from}" bundle_from)
foreach(link IN LISTS needed)
  file(REAL_PATH "${link}" file)
  cmake_path(IS_PREFIX bundle_from "${file}" is_ours)
  if(is_ours)
    # A plain file under the name that is asked for, since a wheel cannot hold links.
    cmake_path(GET link FILENAME name)
    file(REMOVE "${private}/${name}")
    execute_process(COMMAND "${CMAKE_STRIP}" --strip-debug -o "${private}/${name}" "${file}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()
file(COPY "${bundle_from}/include/dlpack" DESTINATION "${prefix}/include")

# The compiler writes its environment's path into everything that it links.
foreach(name sdpa-bench sdpa-gbench)
  file(RPATH_SET FILE "${home}/bin/${name}" NEW_RPATH "$ORIGIN/../lib/sdpa-bench")
endforeach()
file(RPATH_SET FILE "${prefix}/lib/${library}" NEW_RPATH "$ORIGIN/sdpa-bench")
file(GLOB python_libraries RELATIVE "${private}" "${private}/python/*.so")
foreach(name IN LISTS plugins python_libraries)
  file(RPATH_SET FILE "${private}/${name}" NEW_RPATH "$ORIGIN")
  execute_process(COMMAND "${CMAKE_STRIP}" --strip-debug "${private}/${name}" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
