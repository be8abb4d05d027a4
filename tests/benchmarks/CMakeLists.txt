find_package(benchmark REQUIRED)
sources_in(sources .)
add_executable(benchmarks ${sources})
# Beside the tests, from where the support files are found.
set_target_properties(benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests OUTPUT_NAME micro_benchmarks)
target_compile_options(benchmarks PRIVATE -O2)
target_compile_definitions(benchmarks PRIVATE TEST_PYTHON="${TEST_PYTHON}" MEMBISECT="$<TARGET_FILE:membisect>"
  PROGRAMS="${PROJECT_SOURCE_DIR}/tests/e2e/recording" MADE_SNAPSHOT="${PROJECT_SOURCE_DIR}/tests/e2e/snapshot/made_snapshot.py")
target_link_libraries(benchmarks PRIVATE harness_trials harness_recordings benchmark::benchmark_main fmt::fmt
  nlohmann_json::nlohmann_json)
add_dependencies(benchmarks membisect)
