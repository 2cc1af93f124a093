sdpa_library(report PUBLIC sdpa_core sdpa_results)
