# Ten thousand noisy worlds take twenty minutes.
test_program(bisect_tests FOLDERS bisect USES bisect_matrix rapidcheck TIMEOUT 3600)

test_program(harness_tests
  FOLDERS model harness/analysis harness/environments harness/execution harness/inspect harness/recordings harness/store
    harness/util reports
  USES harness_trials harness_recordings harness_spec reports rapidcheck SQLiteCpp)

add_subdirectory(harness/injected)
