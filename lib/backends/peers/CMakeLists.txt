sdpa_library(peers PUBLIC sdpa_plugins)
