membisect_part(bisect_matrix
  SOURCES cell_report.cpp figures.cpp follow_up.cpp nightly.cpp noise.cpp standing.cpp
  USES bisect harness_config)
add_subdirectory(${PROJECT_SOURCE_DIR}/reports/matrix ${PROJECT_BINARY_DIR}/reports/matrix)
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL
  target_link_libraries membisect PRIVATE bisect_matrix reports_matrix)
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL
  target_sources membisect PRIVATE ${PROJECT_SOURCE_DIR}/cli/matrix_folder.cpp)
