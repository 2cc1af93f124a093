sdpa_library(models PUBLIC sdpa_encodings PRIVATE sdpa_sweep)
configure_file(checked_families.json ${SDPA_RESOURCES}/checked_families.json COPYONLY)
