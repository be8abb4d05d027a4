membisect_part(harness_runner
  SOURCES bench.cpp checkup.cpp fingerprint.cpp folder_view.cpp gpu_launch.cpp local_trial.cpp monitor.cpp tree_memory.cpp
  USES harness_config harness_environments harness_gpu harness_series harness_store harness_verdict)
add_dependencies(harness_runner probe warden)
