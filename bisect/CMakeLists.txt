membisect_part(bisect_search SOURCES search/search.cpp search/signature.cpp USES harness_verdict)
membisect_part(bisect SOURCES bisection.cpp gpu_outcomes.cpp USES bisect_search harness_diagnosis)
