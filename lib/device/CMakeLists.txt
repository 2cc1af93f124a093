sdpa_library(device PUBLIC sdpa_core)
add_subdirectory(cuda)
