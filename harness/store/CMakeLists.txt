membisect_part(harness_store
  SOURCES history.cpp night_format.cpp store.cpp
  USES harness_system harness_series
  PRIVATE SQLiteCpp nlohmann_json::nlohmann_json)
