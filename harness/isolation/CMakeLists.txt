add_executable(warden isolate.cpp mounts.cpp namespaces.cpp warden.cpp write_guard.cpp ../system/process_tree.cpp)
target_include_directories(warden PRIVATE ${PROJECT_SOURCE_DIR})
# Static, so that a build can be carried to a machine with an older glibc.
target_link_options(warden PRIVATE -static -s)
set_target_properties(warden PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
