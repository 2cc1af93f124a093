sdpa_add_subdirectories()
sdpa_test(check sdpa_check sdpa_plugins sdpa_sweep ${CMAKE_DL_LIBS})
add_dependencies(test_check zoo)
target_compile_definitions(test_check PRIVATE SDPA_ZOO="$<TARGET_FILE:zoo>" $<$<BOOL:${SDPA_SANITIZE}>:SDPA_SANITIZED>)
