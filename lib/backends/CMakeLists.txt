sdpa_library(backends PUBLIC sdpa_core sdpa_kernels_cpu PRIVATE sdpa_device sdpa_kernels_common)
add_library(sdpa::sdpa ALIAS sdpa_backends)
sdpa_add_subdirectories()
target_compile_definitions(sdpa_backends PRIVATE SDPA_VERSION="${PROJECT_VERSION}")
