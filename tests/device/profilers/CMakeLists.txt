add_library(nvtx_recorder MODULE EXCLUDE_FROM_ALL nvtx_recorder.c)
target_include_directories(nvtx_recorder SYSTEM PRIVATE ${SDPA_NVTX_INCLUDE_DIR})

add_library(fake_cupti MODULE EXCLUDE_FROM_ALL fake_cupti.c)
add_dependencies(tests nvtx_recorder fake_cupti)
