sdpa_library(inputs PUBLIC sdpa_core PRIVATE sdpa_encodings)
