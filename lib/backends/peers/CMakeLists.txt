sdpa_library(peers PUBLIC sdpa_plugins)
sdpa_python_resources()
sdpa_add_subdirectories()
