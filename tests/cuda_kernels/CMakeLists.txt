if(NOT SDPA_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/emulator/emulate.cmake)

add_library(sdpa_grid_probe STATIC EXCLUDE_FROM_ALL grid_probe.cu)
target_link_libraries(sdpa_grid_probe PUBLIC sdpa_kernels_cuda)

sdpa_test(cuda_kernels sdpa_backends sdpa_device sdpa_inputs sdpa_grid_probe)
sdpa_emulate(test_cuda_kernels)

# The machine code is checked for sm_80 and sm_90, whatever this build is for.
set(checked sdpa_kernels_cuda)
if(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)80(-real)?;(.*;)?90(-real)?(;|$)")
  set(checked sdpa_checked_machine_code)
  add_library(${checked} STATIC EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/kernels/cuda/flash_forward.cu)
  set_target_properties(${checked} PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")
  target_link_libraries(${checked} PRIVATE sdpa_kernels_common)
endif()
add_test(NAME machine_code COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-machine-code $<TARGET_FILE:${checked}>)

add_library(sdpa_spilling_kernel STATIC EXCLUDE_FROM_ALL spilling_kernel.cu)
set_target_properties(sdpa_spilling_kernel PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")
add_test(NAME machine_code_faults COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-machine-code
                                          $<TARGET_FILE:sdpa_spilling_kernel> spilling)
set_tests_properties(machine_code_faults PROPERTIES PASS_REGULAR_EXPRESSION
                     "sm_90 [^\n]*: no-tensor-cores no-ldmatrix no-async-copy spills.*error: ")
add_dependencies(tests ${checked} sdpa_spilling_kernel)
