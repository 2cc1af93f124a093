# Reports take milliseconds either way, and compile much faster like this.
add_compile_options(-Og)
sdpa_library(report PUBLIC sdpa_core sdpa_results)
sdpa_add_subdirectories()
