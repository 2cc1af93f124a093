sdpa_test(core sdpa_core)
sdpa_add_subdirectories()
