sdpa_library(check PUBLIC sdpa_probes sdpa_sweep PRIVATE sdpa_device sdpa_inputs)
