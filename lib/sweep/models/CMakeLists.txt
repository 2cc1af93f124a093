sdpa_library(models PUBLIC sdpa_io)
sdpa_python_resources()
