sdpa_library(worker PUBLIC sdpa_core sdpa_encodings sdpa_inputs sdpa_reference PRIVATE sdpa_backends sdpa_device sdpa_results)
file(GLOB checks CONFIGURE_DEPENDS checks/*.cpp)
target_sources(sdpa_worker PRIVATE ${checks})

# Headers only. conda-forge keeps them where a CUDA toolkit would.
find_path(SDPA_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h REQUIRED PATHS ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
target_include_directories(sdpa_worker SYSTEM PRIVATE ${SDPA_NVTX_INCLUDE_DIR})
target_link_libraries(sdpa_worker PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(python)
