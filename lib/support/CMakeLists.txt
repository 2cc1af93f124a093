sdpa_library(support PUBLIC fmt::fmt Threads::Threads PRIVATE RapidJSON)
target_include_directories(sdpa_support PUBLIC ${PROJECT_SOURCE_DIR}/lib)
sdpa_add_subdirectories()
