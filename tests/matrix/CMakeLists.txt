add_executable(matrix_tests
  history_test.cpp nights_test.cpp revisions_test.cpp standing_test.cpp workflows_test.cpp ../support/rig.cpp)
target_link_libraries(matrix_tests PRIVATE test_support bisect_matrix reports_matrix)
add_dependencies(matrix_tests membisect)
# Beside the other tests, from where the support files are found.
set_target_properties(matrix_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(matrix_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -*Full* PROPERTIES TIMEOUT 600)
gtest_discover_tests(matrix_tests DISCOVERY_MODE PRE_TEST TEST_FILTER *Full* TEST_LIST full_matrix_tests
  PROPERTIES LABELS full TIMEOUT 3600 RUN_SERIAL ON)

target_sources(benchmarks PRIVATE report_benchmark.cpp)
target_compile_definitions(benchmarks PRIVATE MEMBISECT_PROGRAM="$<TARGET_FILE:membisect>")
target_link_libraries(benchmarks PRIVATE fmt::fmt)
add_dependencies(benchmarks membisect)
