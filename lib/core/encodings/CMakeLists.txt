sdpa_library(encodings PUBLIC sdpa_core nlohmann_json::nlohmann_json PRIVATE RapidJSON)
