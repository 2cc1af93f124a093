add_library(cutlass_gemm OBJECT EXCLUDE_FROM_ALL gemm.cu)
target_link_libraries(cutlass_gemm PRIVATE sdpa_emulator)
target_include_directories(cutlass_gemm SYSTEM PUBLIC ${test_headers} ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(cutlass_gemm PRIVATE --expt-relaxed-constexpr)
set_target_properties(cutlass_gemm PROPERTIES CUDA_ARCHITECTURES 80-virtual)

sdpa_test(emulator_cutlass cutlass_gemm)
sdpa_emulate(test_emulator_cutlass)
