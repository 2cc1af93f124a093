sdpa_library(charts PUBLIC sdpa_report)
