sources_in(sources . commands)
add_executable(membisect ${sources})
target_compile_definitions(membisect PRIVATE MEMBISECT_VERSION="${PROJECT_VERSION}")
# Little time is spent in it, and its libraries' templates are slow to optimise.
target_compile_options(membisect PRIVATE -O1)
target_link_libraries(membisect PRIVATE bisect_matrix bisect_reduce reports_matrix CLI11::CLI11 fmt::fmt)
set_target_properties(membisect PROPERTIES UNITY_BUILD_BATCH_SIZE 0 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
