membisect_part(harness_diagnosis SOURCES diagnostician.cpp plan.cpp USES harness_runner)
