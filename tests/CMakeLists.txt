find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# The interpreter itself, where what was found is a wrapper such as pyenv's.
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')"
  OUTPUT_VARIABLE TEST_PYTHON COMMAND_ERROR_IS_FATAL ANY)

add_subdirectory(benchmarks)
add_subdirectory(gpu_driver)

# Tests check behaviour, and compile much faster unoptimised.
add_compile_options(-O0)

add_library(test_support STATIC support/rig.cpp support/sandbox.cpp)
target_link_libraries(test_support PUBLIC harness_util GTest::gmock_main nlohmann_json::nlohmann_json fmt::fmt)
target_compile_definitions(test_support PUBLIC
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}" TEST_PYTHON="${TEST_PYTHON}")

add_custom_command(OUTPUT index/made
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/support/make_index.py index
  DEPENDS support/make_index.py)
add_custom_target(test_index DEPENDS index/made)
add_dependencies(test_support supervisor test_index)

# Beside the suites that are named for it, the slowest of some others wait for ci/test --full.
string(JOIN ":" slow Full* Runner/NumpyThrough.* Runner/NumpyServer.*/Ssh Verdicts.ASumOfLosses*
  Verdicts.ADataSetThatCaches* OnVirtualGpu.SeesMemoryOutside* Disrupted.CtrlCRemovesTheContainer*
  Disrupted.AKilledContainer* Disrupted.AfterSigkillNoContainer* Disrupted.AfterSigkillTheJobOnAHost*
  Images.StayTheCulprit* Cluster.EachTrialLands*)

# The slow ones take gigabytes, so only two run at once.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR half_of_the_cores "(${cores} + 1) / 2")

# A program of the GoogleTest cases in FOLDERS. TIMEOUT is for those that are not among the slow ones.
function(test_program name)
  cmake_parse_arguments(TEST "" "TIMEOUT" "FOLDERS;USES" TIMEOUT 1200 ${ARGN})
  sources_in(sources ${TEST_FOLDERS})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support ${TEST_USES})
  # One folder below the build's, like the binary, so that it finds ../lib/membisect.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER -${slow} PROPERTIES TIMEOUT ${TEST_TIMEOUT})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_FILTER ${slow} TEST_LIST full_${name}
    PROPERTIES LABELS full TIMEOUT 3600 PROCESSORS ${half_of_the_cores})
endfunction()

add_subdirectory(unit)
add_subdirectory(e2e)
add_subdirectory(known_answers)
add_subdirectory(python)
