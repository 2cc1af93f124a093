sdpa_library(measure PUBLIC sdpa_core sdpa_io sdpa_inputs sdpa_reference PRIVATE sdpa_device sdpa_results)
