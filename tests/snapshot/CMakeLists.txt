target_sources(unit_tests PRIVATE logs_test.cpp pickle_test.cpp)
target_sources(e2e_tests PRIVATE inspect_test.cpp snapshot_replay_test.cpp)
target_sources(benchmarks PRIVATE snapshot_benchmark.cpp)
set_property(SOURCE snapshot_benchmark.cpp TARGET_DIRECTORY benchmarks
  PROPERTY COMPILE_DEFINITIONS MADE_CARD="${CMAKE_CURRENT_SOURCE_DIR}/made_card.py")
