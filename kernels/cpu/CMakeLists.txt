find_package(hwy 1.4 CONFIG REQUIRED)

sdpa_library(kernels_cpu PUBLIC sdpa_kernels_common PRIVATE hwy::hwy)
# Highway includes a file again for each instruction set, and tuned code should not change with its neighbours.
set_target_properties(sdpa_kernels_cpu PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(rotation.cpp tile_mask.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
# A product fused into the subtraction of the row's maximum would leave a residue where the logits are huge.
target_compile_options(sdpa_kernels_cpu PRIVATE -ffp-contract=off)

# A sanitized build runs only where it is made, and each instruction set takes it most of a minute to compile.
if(SDPA_SANITIZE)
  include(CheckSourceRuns)
  check_source_runs(C [[int main(void) { return __builtin_cpu_supports("avx512f") != 0; }]] SDPA_LACKS_AVX512)
  if(SDPA_LACKS_AVX512)
    target_compile_definitions(sdpa_kernels_cpu PRIVATE "SDPA_UNUSED_TARGETS=(HWY_AVX3|HWY_AVX3_ZEN4)")
  endif()
endif()
