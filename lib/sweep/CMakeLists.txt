include(${PROJECT_SOURCE_DIR}/cmake/presets.cmake)
sdpa_library(sweep PUBLIC sdpa_core sdpa_encodings PRIVATE sdpa_inputs)
sdpa_embed_presets(sdpa_sweep)
sdpa_add_subdirectories()
