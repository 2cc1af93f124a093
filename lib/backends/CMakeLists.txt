sdpa_library(backends PUBLIC sdpa_core sdpa_kernels_cpu PRIVATE sdpa_device sdpa_kernels_common)
add_library(sdpa::sdpa ALIAS sdpa_backends)
add_subdirectory(cuda)
set_source_files_properties(own_backends.cpp PROPERTIES COMPILE_DEFINITIONS SDPA_VERSION="${PROJECT_VERSION}")
