# CMake looks for these on PATH, and a machine may have none but the pinned compiler's own.
foreach(tool ar ranlib strip)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=${tool}
                  OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(IS_ABSOLUTE "${path}")
    string(TOUPPER ${tool} name)
    set(CMAKE_${name} ${path})
  endif()
endforeach()
