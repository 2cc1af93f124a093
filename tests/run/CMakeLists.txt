sdpa_test(run sdpa_run)
sdpa_add_subdirectories()
