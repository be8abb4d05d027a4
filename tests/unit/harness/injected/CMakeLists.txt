add_executable(probe_tests block_sizes_test.cpp probe_test.cpp ${PROJECT_SOURCE_DIR}/harness/injected/probe/block_sizes.cpp)
target_link_libraries(probe_tests PRIVATE harness_trial test_support rapidcheck)
set_target_properties(probe_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(probe_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
