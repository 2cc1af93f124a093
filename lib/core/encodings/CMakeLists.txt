sdpa_library(io PUBLIC sdpa_core nlohmann_json::nlohmann_json PRIVATE RapidJSON)
