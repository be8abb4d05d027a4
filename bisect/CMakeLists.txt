membisect_part(bisect_search
  SOURCES search/search.cpp search/signature.cpp search/interview.cpp search/isolation.cpp search/release_walk.cpp
    search/opening.cpp search/comparison.cpp search/differences.cpp search/likeness.cpp search/locus.cpp
    search/margins.cpp
  USES harness_verdict harness_series)
membisect_part(bisect SOURCES bisection.cpp evidence.cpp gpu_outcomes.cpp inquiry.cpp search_space.cpp
  beyond.cpp brief_search.cpp commits.cpp package_repository.cpp planning.cpp trials.cpp attribution.cpp
  clearing.cpp trial_limits.cpp
  USES bisect_search harness_diagnosis)
add_subdirectory(matrix)
add_subdirectory(reduce)
add_subdirectory(recorded)
