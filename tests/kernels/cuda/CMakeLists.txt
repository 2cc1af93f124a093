if(NOT SDPA_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/emulator/emulate.cmake)

add_library(sdpa_kernel_probes STATIC EXCLUDE_FROM_ALL grid_probe.cu rounding_probe.cu)
target_link_libraries(sdpa_kernel_probes PUBLIC sdpa_kernels_cuda)

sdpa_test(cuda_kernels sdpa_backends sdpa_device sdpa_inputs sdpa_kernel_probes)
sdpa_emulate(test_cuda_kernels)

add_test(NAME cuda_kernels_sm_75 COMMAND test_cuda_kernels [sm_75])
set_tests_properties(cuda_kernels_sm_75 PROPERTIES ENVIRONMENT SDPA_EMULATED_GPU=75)
add_test(NAME cuda_kernels_sm_75_math COMMAND test_emulated_gpu)
set_tests_properties(cuda_kernels_sm_75_math PROPERTIES ENVIRONMENT "SDPA_TEST_DEVICE=cuda;SDPA_EMULATED_GPU=75")

# A library with cuBLAS's name and none of its functions.
file(CONFIGURE OUTPUT empty.c CONTENT "int not_cublas;\n")
add_library(sdpa_empty_cublas SHARED EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(sdpa_empty_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION ${CUDAToolkit_VERSION_MAJOR})
add_dependencies(test_cuda_kernels sdpa_empty_cublas)
add_test(NAME cuda_kernels_no_cublas COMMAND test_cuda_kernels [no_cublas])
# Relative, because LD_PRELOAD cannot hold a path with a space.
set_tests_properties(cuda_kernels_no_cublas PROPERTIES ENVIRONMENT LD_PRELOAD=./$<TARGET_FILE_NAME:sdpa_empty_cublas>)

# The GPUs with the least and the most shared memory get other tiles than the emulator's default, an A100.
foreach(gpu 86 90)
  add_test(NAME cuda_kernels_sm_${gpu} COMMAND test_emulated_gpu "CUDA flash*")
  set_tests_properties(cuda_kernels_sm_${gpu} PROPERTIES ENVIRONMENT "SDPA_TEST_DEVICE=cuda;SDPA_EMULATED_GPU=${gpu}")
endforeach()

# The machine code is checked for sm_80 and sm_90, whatever this build is for.
set(checked sdpa_kernels_cuda)
if(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)80(-real)?;(.*;)?90(-real)?(;|$)")
  set(checked sdpa_checked_machine_code)
  add_library(${checked} STATIC EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/kernels/cuda/flash_forward.cu)
  set_target_properties(${checked} PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")
  target_link_libraries(${checked} PRIVATE sdpa_kernels_common)
endif()
add_test(NAME machine_code COMMAND ${PROJECT_SOURCE_DIR}/scripts/dev/check-machine-code $<TARGET_FILE:${checked}>)

add_library(sdpa_spilling_kernel STATIC EXCLUDE_FROM_ALL spilling_kernel.cu)
set_target_properties(sdpa_spilling_kernel PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")
add_test(NAME machine_code_faults COMMAND ${PROJECT_SOURCE_DIR}/scripts/dev/check-machine-code
                                          $<TARGET_FILE:sdpa_spilling_kernel> spilling)
set_tests_properties(machine_code_faults PROPERTIES PASS_REGULAR_EXPRESSION
                     "sm_90 [^\n]*: no-tensor-cores no-ldmatrix no-async-copy spills.*error: ")
add_dependencies(tests ${checked} sdpa_spilling_kernel)

set(check_hopper_code ${PROJECT_SOURCE_DIR}/scripts/dev/check-hopper-code)
add_test(NAME machine_code_hopper COMMAND ${check_hopper_code} $<TARGET_FILE:sdpa_kernels_cuda>)
cmake_path(REPLACE_FILENAME CMAKE_CUDA_COMPILER ptxas OUTPUT_VARIABLE ptxas)
add_test(NAME machine_code_hopper_faults
         COMMAND sh -c [["$0" "$1" -arch sm_90a "$2" -o serialised.cubin || "$3" serialised.cubin]]
                 ${PROJECT_SOURCE_DIR}/kernels/cuda/hopper/heed_ptxas.sh ${ptxas}
                 ${CMAKE_CURRENT_SOURCE_DIR}/serialised.ptx ${check_hopper_code})
set_tests_properties(machine_code_hopper_faults PROPERTIES PASS_REGULAR_EXPRESSION
                     "C75.*error: ptxas slowed.*: no-tma serialised no-register-trade no-overlap no-bulk-reduction atomics.*error: a kernel")

add_test(NAME cuda_kernels_hopper COMMAND test_cuda_kernels [sm_90])
set_tests_properties(cuda_kernels_hopper PROPERTIES ENVIRONMENT SDPA_EMULATED_GPU=90)
