membisect_part(bisect_matrix
  SOURCES cell_report.cpp figures.cpp follow_up.cpp nightly.cpp noise.cpp standing.cpp
  USES bisect harness_config)
