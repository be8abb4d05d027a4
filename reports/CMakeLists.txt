membisect_part(reports
  SOURCES json_report.cpp plot.cpp recording_report.cpp remedy.cpp snapshot_report.cpp terminal_progress.cpp text_report.cpp
  USES model
  PRIVATE nlohmann_json::nlohmann_json)
