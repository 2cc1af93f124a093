# Independent of the kernels on purpose: shared code would let one bug pass in both.
sdpa_library(reference PUBLIC sdpa_core)
target_compile_options(sdpa_reference PRIVATE -fopenmp-simd)
file(GLOB layer CONFIGURE_DEPENDS layer/*.cpp)
target_sources(sdpa_reference PRIVATE ${layer})
