add_executable(reduce_tests bundle_test.cpp planted_secrets.cpp planted_secrets_test.cpp projects_test.cpp
  reduce_test.cpp repeat_test.cpp secrets_test.cpp stand_ins_test.cpp syntax_test.cpp)
target_link_libraries(reduce_tests PRIVATE bisect_reduce reports test_support)
add_dependencies(reduce_tests membisect membisect-worker)
# Beside the other tests, from where the support files are found.
set_target_properties(reduce_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(reduce_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -*Full* PROPERTIES TIMEOUT 1200)
gtest_discover_tests(reduce_tests DISCOVERY_MODE PRE_TEST TEST_FILTER *Full* TEST_LIST full_reduce_tests
  PROPERTIES LABELS full TIMEOUT 3600 RUN_SERIAL ON)
