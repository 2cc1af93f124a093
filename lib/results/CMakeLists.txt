sdpa_library(results PUBLIC sdpa_core sdpa_encodings sdpa_statistics)
target_compile_definitions(sdpa_results PRIVATE SDPA_VERSION="${PROJECT_VERSION}")
sdpa_add_subdirectories()
