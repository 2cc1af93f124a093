sdpa_test(results sdpa_results sdpa_report)
sdpa_add_subdirectories()
