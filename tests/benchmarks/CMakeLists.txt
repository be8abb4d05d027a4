find_package(benchmark REQUIRED)
add_executable(benchmarks allocation_benchmark.cpp judge_benchmark.cpp)
# Beside the tests, from where the support files are found.
set_target_properties(benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests OUTPUT_NAME micro_benchmarks)
target_compile_options(benchmarks PRIVATE -O2)
target_compile_definitions(benchmarks PRIVATE TEST_PYTHON="${TEST_PYTHON}")
target_link_libraries(benchmarks PRIVATE harness_runner workloads benchmark::benchmark_main)
