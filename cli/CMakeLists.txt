add_executable(membisect arguments.cpp bisect_command.cpp bundling.cpp completion.cpp doctor_command.cpp
  env_command.cpp examples.cpp init_command.cpp inspect_command.cpp main.cpp matrix_arguments.cpp matrix_command.cpp
  matrix_folder.cpp private_facts.cpp record_command.cpp stored_bisect.cpp reduce_command.cpp report_command.cpp run_command.cpp
  carried_recording.cpp repeat_command.cpp session.cpp bundle_folder.cpp output_folder.cpp)
target_compile_definitions(membisect PRIVATE MEMBISECT_VERSION="${PROJECT_VERSION}")
set_target_properties(membisect PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(membisect PRIVATE bisect bisect_matrix bisect_reduce harness_containers reports reports_matrix
  workloads CLI11::CLI11 fmt::fmt)
set_target_properties(membisect PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
