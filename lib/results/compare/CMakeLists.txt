sdpa_library(compare PUBLIC sdpa_results)
