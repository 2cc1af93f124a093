# The installed form: bin/sdpa-bench, and all that it loads under lib/sdpa-bench.
include(CMakePackageConfigHelpers)

# Room in each file for the relative path that finish_install.cmake writes over the absolute one.
set_property(TARGET sdpa-bench sdpa-gbench APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib/sdpa-bench")
# CMake would make that room with empty entries, and the loader reads an empty entry as the working folder.
set_target_properties(sdpa-bench sdpa-gbench PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

# The library for other projects. It carries its own C++ runtime, so an older compiler's programs can use it.
add_library(sdpa SHARED $<TARGET_OBJECTS:sdpa_backends> ${PROJECT_SOURCE_DIR}/lib/worker/python/static_fmt.cpp)
target_link_libraries(sdpa PRIVATE sdpa_backends)
target_link_options(sdpa PRIVATE -static-libstdc++ LINKER:--as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(sdpa INTERFACE cxx_std_20)
set_target_properties(sdpa PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(sdpa_plugin INTERFACE)
set_target_properties(sdpa_plugin PROPERTIES EXPORT_NAME plugin)

install(TARGETS sdpa sdpa_plugin EXPORT sdpa LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT sdpa NAMESPACE sdpa:: DESTINATION lib/cmake/sdpa FILE sdpa-config.cmake)
write_basic_package_version_file(sdpa-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sdpa-config-version.cmake DESTINATION lib/cmake/sdpa)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/lib/include/sdpa DESTINATION include)

# In a wheel the programs and what they load go into the package, the one folder that every way of installing keeps whole.
set(home "")
if(SKBUILD)
  set(home ${SKBUILD_PLATLIB_DIR}/sdpa_bench/_home/)
endif()
install(TARGETS sdpa-bench sdpa-gbench DESTINATION ${home}bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/sdpa-bench DESTINATION ${home}lib USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples
                  ${PROJECT_SOURCE_DIR}/scripts/slurm
        DESTINATION share/sdpa-bench COMPONENT manual USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md
        DESTINATION share/sdpa-bench COMPONENT manual)

set(SDPA_LICENCES "" CACHE PATH "The licences of what is bundled, for a package that is to be passed on")
if(SDPA_LICENCES)
  install(DIRECTORY ${SDPA_LICENCES}/ DESTINATION share/sdpa-bench/licences)
endif()

set(SDPA_BUNDLE_FROM "" CACHE PATH "A prefix whose libraries are installed with the program")
install(CODE "
  set(home [[${home}]])
  set(program [[$<TARGET_FILE:sdpa-bench>]])
  set(library [[$<TARGET_FILE_NAME:sdpa>]])
  set(bundle_from [[${SDPA_BUNDLE_FROM}]])
  set(CMAKE_STRIP [[${CMAKE_STRIP}]])")
install(SCRIPT finish_install.cmake)
