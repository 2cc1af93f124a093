# All the Python that we install, laid out as it is installed.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py adapters.txt py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${SDPA_RESOURCES}/python/${file} COPYONLY)
endforeach()
