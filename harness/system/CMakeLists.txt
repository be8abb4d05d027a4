membisect_part(harness_system
  SOURCES cache_entry.cpp digest.cpp files.cpp installation.cpp interrupt.cpp process.cpp process_tree.cpp scratch.cpp
  USES model
  PRIVATE Boost::filesystem)
target_include_directories(harness_system SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

add_executable(warden warden.cpp namespaces.cpp process_tree.cpp)
target_include_directories(warden PRIVATE ${PROJECT_SOURCE_DIR})
# Static, so that a build can be carried to a machine with an older glibc.
target_link_options(warden PRIVATE -static -s)
set_target_properties(warden PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
