target_sources(unit_tests PRIVATE contents_test.cpp recording_file_test.cpp)
target_sources(e2e_tests PRIVATE replay_test.cpp)
target_sources(benchmarks PRIVATE recording_benchmark.cpp)
target_link_libraries(benchmarks PRIVATE nlohmann_json::nlohmann_json)
set_property(SOURCE recording_benchmark.cpp TARGET_DIRECTORY benchmarks
  PROPERTY COMPILE_DEFINITIONS MEMBISECT="$<TARGET_FILE:membisect>" PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}")
