sdpa_library(core PUBLIC sdpa_kernels_common sdpa_support PRIVATE dlpack::dlpack)
target_include_directories(sdpa_core PUBLIC ${PROJECT_SOURCE_DIR}/lib/include)
# A fused multiply-add would change the bits of a quantised block.
target_compile_options(sdpa_core PRIVATE -ffp-contract=off)
sdpa_add_subdirectories()
