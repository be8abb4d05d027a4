membisect_part(harness_verdict SOURCES growth.cpp judge.cpp loop_runs.cpp peaks.cpp trend.cpp USES model)
