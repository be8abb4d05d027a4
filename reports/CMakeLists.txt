find_package(LibArchive REQUIRED)

membisect_part(reports
  SOURCES bundle.cpp headline.cpp html_report.cpp issue.cpp json_report.cpp plot.cpp privacy.cpp
    recording_report.cpp remedy.cpp snapshot_report.cpp terminal_progress.cpp text_report.cpp plan_report.cpp
    cache_report.cpp description_report.cpp own_files.cpp
  USES model harness_secrets
  PRIVATE LibArchive::LibArchive nlohmann_json::nlohmann_json)

add_subdirectory(matrix)
