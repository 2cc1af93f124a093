sdpa_library(supervisor PUBLIC sdpa_measure PRIVATE sdpa_results)
