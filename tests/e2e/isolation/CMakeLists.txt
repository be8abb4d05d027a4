add_executable(static_writer programs/static_writer.cpp)
target_link_options(static_writer PRIVATE -static)
add_executable(without_landlock programs/without_landlock.cpp)

test_program(isolation_tests FOLDERS .)
add_dependencies(isolation_tests static_writer without_landlock)
