target_sources(unit_tests PRIVATE pasted_test.cpp)
target_sources(e2e_tests PRIVATE env_file_test.cpp)
