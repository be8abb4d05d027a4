membisect_part(harness_job
  SOURCES folder_copy.cpp job.cpp kit.cpp messages.cpp snapshot.cpp
  USES harness_trial
  PRIVATE nlohmann_json::nlohmann_json)
# It is all templates, and run a few times a trial.
set_source_files_properties(job.cpp PROPERTIES COMPILE_OPTIONS -O1)
