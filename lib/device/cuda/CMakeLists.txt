if(SDPA_HAS_CUDA)
  sdpa_library(device_cuda PUBLIC sdpa_core PRIVATE ${CMAKE_DL_LIBS} EXCLUDE absent.cpp)
  target_sources(sdpa_device_cuda PRIVATE timing_kernels.cu)
  target_include_directories(sdpa_device_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  # These two kernels run on any GPU that the toolkit knows, also one too old for the attention kernels.
  set_target_properties(sdpa_device_cuda PROPERTIES CUDA_ARCHITECTURES "75-virtual;${CMAKE_CUDA_ARCHITECTURES}")
  # The static runtime starts without a driver. A test executable may bring the emulator's instead.
  target_link_libraries(sdpa_device_cuda
                        INTERFACE $<$<NOT:$<BOOL:$<TARGET_PROPERTY:SDPA_EMULATED>>>:CUDA::cudart_static>)
else()
  add_library(sdpa_device_cuda STATIC absent.cpp)
  target_link_libraries(sdpa_device_cuda PUBLIC sdpa_core)
endif()
target_link_libraries(sdpa_device PRIVATE sdpa_device_cuda)
