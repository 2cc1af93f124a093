sdpa_library(probes PUBLIC sdpa_core)
