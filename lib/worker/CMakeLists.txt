sdpa_library(measure PUBLIC sdpa_core sdpa_io sdpa_inputs sdpa_reference PRIVATE sdpa_backends sdpa_device sdpa_results)
file(GLOB checks CONFIGURE_DEPENDS checks/*.cpp)
target_sources(sdpa_measure PRIVATE ${checks})

# Headers only. conda-forge keeps them where a CUDA toolkit would.
find_path(SDPA_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h REQUIRED PATHS ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
target_include_directories(sdpa_measure SYSTEM PRIVATE ${SDPA_NVTX_INCLUDE_DIR})
target_link_libraries(sdpa_measure PRIVATE ${CMAKE_DL_LIBS})
