sdpa_library(contenders PUBLIC sdpa_worker PRIVATE sdpa_results)
