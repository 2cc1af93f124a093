sdpa_test(program sdpa_program)
sdpa_add_subdirectories()
