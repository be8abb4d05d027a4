find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# The interpreter itself, where what was found is a wrapper such as pyenv's.
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')"
  OUTPUT_VARIABLE TEST_PYTHON COMMAND_ERROR_IS_FATAL ANY)

add_subdirectory(benchmarks)

# Tests check behaviour, and compile much faster unoptimised.
add_compile_options(-O0)

add_library(test_support STATIC support/sandbox.cpp)
target_link_libraries(test_support PUBLIC harness_system GTest::gmock_main nlohmann_json::nlohmann_json fmt::fmt)
target_compile_definitions(test_support PUBLIC
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}" TEST_PYTHON="${TEST_PYTHON}")
add_dependencies(test_support warden)

add_subdirectory(virtual_gpu)

add_executable(unit_tests
  bisect/comparison_test.cpp bisect/locus_test.cpp harness/steering_test.cpp harness/trial_log_test.cpp
  bisect/gpu_outcomes_test.cpp bisect/search_test.cpp bisect/signature_test.cpp
  bisect/simulated_world.cpp bisect/worlds_test.cpp
  harness/calibration_test.cpp harness/config_test.cpp harness/device_judge_test.cpp harness/index_test.cpp
  harness/containers_test.cpp harness/job_test.cpp harness/judge_test.cpp harness/placement_test.cpp
  harness/probe_test.cpp harness/process_test.cpp harness/store_test.cpp harness/trend_test.cpp
  model/model_test.cpp probe/block_sizes_test.cpp support/generated_series.cpp
  ${PROJECT_SOURCE_DIR}/harness/probe/block_sizes.cpp)
target_link_libraries(unit_tests PRIVATE bisect reports workloads harness_worker test_support rapidcheck SQLiteCpp)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 1800)

add_custom_command(OUTPUT index/made
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/support/make_index.py index
  DEPENDS support/make_index.py)

add_executable(e2e_tests
  e2e/bisect_test.cpp e2e/diagnosis_test.cpp e2e/disruption_test.cpp e2e/out_of_memory_test.cpp
  e2e/real_releases_test.cpp e2e/real_verdicts_test.cpp e2e/run_test.cpp e2e/runners_test.cpp e2e/safety_test.cpp
  e2e/cache_test.cpp e2e/fault_test.cpp e2e/first_use_test.cpp e2e/hard_search_test.cpp e2e/tutorial_test.cpp
  e2e/usage_test.cpp e2e/virtual_gpu_test.cpp e2e/artefacts_test.cpp e2e/foreign_cache_test.cpp e2e/output_test.cpp
  support/rig.cpp index/made)
target_link_libraries(e2e_tests PRIVATE test_support)
target_compile_definitions(e2e_tests PRIVATE COMPILER="${CMAKE_CXX_COMPILER}" CMAKE_PROGRAM="${CMAKE_COMMAND}")
add_dependencies(e2e_tests membisect membisect-worker)
# Beside the suites that are named for it, the slowest of some others wait for ci/test --full.
string(JOIN ":" slow *Full* Runner/NumpyThrough.* RealReleases.NumpysLeak* Verdicts.ASumOfLosses*
  Verdicts.ADataSetThatCaches* OnVirtualGpu.SeesMemoryOutside* Disrupted.CtrlCRemovesTheContainer*
  Disrupted.AKilledContainer* Disrupted.AfterSigkillNoContainer* Disrupted.AfterSigkillTheJobOnAHost*
  Images.StayTheCulprit* Cluster.EachTrialLands*)
gtest_discover_tests(e2e_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -${slow} PROPERTIES TIMEOUT 1200)
gtest_discover_tests(e2e_tests DISCOVERY_MODE PRE_TEST TEST_FILTER ${slow} TEST_LIST full_tests
  PROPERTIES LABELS full TIMEOUT 3600 RUN_SERIAL ON)

add_subdirectory(matrix)
add_subdirectory(recording)
add_subdirectory(reduce)
add_subdirectory(snapshot)
add_subdirectory(pasted)
add_subdirectory(isolation)
add_subdirectory(known_answers)
