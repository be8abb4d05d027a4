membisect_part(harness_worker
  SOURCES claims.cpp container_steps.cpp detached.cpp job_folder.cpp perform.cpp slurm.cpp steps.cpp survey.cpp
  USES harness_containers harness_job)

add_executable(membisect-worker main.cpp)
target_link_libraries(membisect-worker PRIVATE harness_worker)
# Each library that it names travels in the kit.
target_link_options(membisect-worker PRIVATE -s -static-libstdc++ -static-libgcc LINKER:--as-needed)
set_target_properties(membisect-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
