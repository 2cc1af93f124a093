sdpa_library(check PUBLIC sdpa_probes sdpa_run PRIVATE sdpa_device sdpa_inputs)
