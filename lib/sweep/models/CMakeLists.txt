sdpa_library(models PUBLIC sdpa_encodings)
