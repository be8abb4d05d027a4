add_executable(static_writer static_writer.cpp)
target_link_options(static_writer PRIVATE -static)
add_executable(without_landlock without_landlock.cpp)

add_executable(isolation_tests reuse_test.cpp runners_test.cpp writes_test.cpp ../support/rig.cpp)
target_link_libraries(isolation_tests PRIVATE test_support)
add_dependencies(isolation_tests e2e_tests static_writer without_landlock)
gtest_discover_tests(isolation_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 1200)
# Beside the other tests, from where the support files are found.
set_target_properties(isolation_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
