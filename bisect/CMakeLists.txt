membisect_part(bisect_search SOURCES search/search.cpp search/signature.cpp USES harness_verdict)
membisect_part(bisect SOURCES bisection.cpp evidence.cpp gpu_outcomes.cpp inquiry.cpp search_space.cpp
  USES bisect_search harness_diagnosis)
add_subdirectory(matrix)
add_subdirectory(reduce)
add_subdirectory(recorded)
