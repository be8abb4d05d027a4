membisect_part(reports_matrix
  SOURCES document.cpp junit.cpp page.cpp summary.cpp terminal.cpp trend.cpp wording.cpp
  USES reports
  PRIVATE nlohmann_json::nlohmann_json)
