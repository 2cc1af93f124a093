sdpa_add_subdirectories()
