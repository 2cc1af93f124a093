find_package(hwy 1.4 CONFIG REQUIRED)

sdpa_library(kernels_cpu PUBLIC sdpa_kernels_common PRIVATE hwy::hwy)
# A product fused into the subtraction of the row's maximum would leave a residue where the logits are huge.
target_compile_options(sdpa_kernels_cpu PRIVATE -ffp-contract=off)
