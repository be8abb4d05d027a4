membisect_part(harness_trial
  SOURCES folder_view.cpp gpu_launch.cpp local_trial.cpp trial_log.cpp monitor.cpp tree_memory.cpp
  USES harness_config harness_gpu harness_libtorch harness_series harness_verdict)
add_dependencies(harness_trial probe warden)
