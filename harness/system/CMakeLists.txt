membisect_part(harness_system
  SOURCES cache_entry.cpp digest.cpp files.cpp installation.cpp interrupt.cpp process.cpp process_tree.cpp scratch.cpp
    ownership.cpp
  USES model
  PRIVATE Boost::filesystem)
target_include_directories(harness_system SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
