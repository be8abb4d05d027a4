membisect_part(harness_trial
  SOURCES disk_watch.cpp download_caches.cpp gpu_launch.cpp input_stamps.cpp lasting_files.cpp local_trial.cpp
          monitor.cpp other_guesses.cpp shared_memory.cpp tree_memory.cpp trial_inputs.cpp trial_log.cpp trial_view.cpp
  USES harness_config harness_gpu harness_libtorch harness_series harness_verdict)
add_dependencies(harness_trial probe warden)
