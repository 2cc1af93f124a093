find_package(hwy 1.4 CONFIG REQUIRED)

sdpa_library(kernels_cpu PUBLIC sdpa_kernels_common PRIVATE hwy::hwy)
# Highway includes a file again for each instruction set, and tuned code should not change with its neighbours.
set_target_properties(sdpa_kernels_cpu PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(rotation.cpp tile_mask.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
# A product fused into the subtraction of the row's maximum would leave a residue where the logits are huge.
target_compile_options(sdpa_kernels_cpu PRIVATE -ffp-contract=off)

# A sanitized build runs only where it is made, and each instruction set takes it most of a minute to compile.
# So of those with AVX-512 it keeps the best that runs here.
if(SDPA_SANITIZE)
  include(CheckSourceRuns)
  set(unused HWY_AVX3_ZEN4 HWY_AVX3_DL HWY_AVX3)
  set(features avx512bf16 avx512vbmi2 avx512f)
  foreach(target feature IN ZIP_LISTS unused features)
    check_source_runs(C "int main(void) { return !__builtin_cpu_supports(\"${feature}\"); }" SDPA_HAS_${feature})
    if(SDPA_HAS_${feature})
      list(REMOVE_ITEM unused ${target})
      break()
    endif()
  endforeach()
  list(JOIN unused "|" unused)
  target_compile_definitions(sdpa_kernels_cpu PRIVATE "SDPA_UNUSED_TARGETS=(${unused})")
endif()
