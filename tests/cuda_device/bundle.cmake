# The bundle of scripts/gpu-check: programs, and the libraries that they need besides the system's own.
set(programs sdpa-bench test_gpu check_gpu_timer)
add_custom_target(gpu_check_programs DEPENDS ${programs})
set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS ${programs} RUNTIME_DEPENDENCY_SET gpu_check_libraries
        RUNTIME DESTINATION bin COMPONENT gpu_check EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET gpu_check_libraries
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|util)\\.so"
        LIBRARY DESTINATION lib COMPONENT gpu_check EXCLUDE_FROM_ALL)
